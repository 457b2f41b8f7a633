"""Spreading work whose cost depends on the picture, so that no thread waits for an unlucky one."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from torch import Tensor

from torchsal.kernels.cpu.runtime import array
from torchsal.kernels.cpu.threads import free_threads, run_together

_LEAST_TURNS, _MOST_TURNS = 3, 8  # of one thread


def in_turns(kernel: Callable[..., None], count: int, unit: int, *arguments: Any) -> None:
    """`parallel`, in more slices than threads. They are whole units, while those are enough."""
    arrays = [array(value) if isinstance(value, Tensor) else value for value in arguments]
    threads, units = free_threads(), count // unit
    if threads == 1:
        bounds = [0, count]
    elif units >= _LEAST_TURNS * threads:
        slices = min(units, _MOST_TURNS * threads)
        bounds = [units * part // slices * unit for part in range(slices + 1)]
    else:
        slices = units * min(unit, threads, -(-_LEAST_TURNS * threads // units))
        bounds = [count * part // slices for part in range(slices + 1)]
    run_together([partial(kernel, start, stop, *arrays) for start, stop in pairwise(bounds)])
