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
    parts = min(unit, threads, -(-_LEAST_TURNS * threads // units))  # of one unit
    if parts > 1:
        bounds = [count * part // (units * parts) for part in range(units * parts + 1)]
    else:
        slices = min(units, _MOST_TURNS * threads) if threads > 1 else 1
        bounds = [units * part // slices * unit for part in range(slices + 1)]
    jobs = [partial(kernel, start, stop, *arrays) for start, stop in pairwise(bounds)]
    # Threads take from both ends, and the first unit is often the hardest: an image's lightness.
    run_together(jobs[::2] + jobs[1::2][::-1] if parts > 1 else jobs)
