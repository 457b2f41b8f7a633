"""How Numba kernels are compiled and spread over threads."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any

import numba
import numpy as np
from torch import Tensor

from torchsal.kernels.cpu.cache import KernelCache
from torchsal.kernels.cpu.process import keep_freed_memory
from torchsal.kernels.cpu.threads import free_threads, run_together

keep_freed_memory()

# A shorter job is not worth another thread, which has to wake and to fetch its data from afar.
_LEAST_JOB = 6e-5
_seconds: dict[Hashable, float] = {}  # what each kernel last took on arguments of about that size
_LEAST_TURNS, _MOST_TURNS = 3, 8  # of one thread

# Reordering lets sums vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_compile: Callable[..., Any] = partial(
    numba.njit, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
)


def jit(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, and keep the machine code on disk."""
    kernel = _compile(function)
    # Raised where neither the installation nor the user's cache folder can be written.
    with suppress(RuntimeError):
        kernel._cache = KernelCache(function)
    return kernel


def inline(function: Callable[..., Any]) -> Any:
    """Compile a step that only kernels call, into its caller."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def exact(function: Callable[..., Any]) -> Any:
    """Compile a step that only kernels call, and that has to round exactly as it is written."""
    return _compile(function, fastmath=False, no_cpython_wrapper=True)


def parallel(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over slices of `range(count)`, on torch's threads.

    A quick kernel gets fewer threads, so its result may not depend on the slices.
    Tensors arrive as contiguous arrays; outputs must be contiguous already.
    """
    arrays, size = list(arguments), 0
    for place, value in enumerate(arguments):
        if isinstance(value, Tensor):
            value = arrays[place] = value.contiguous().numpy()
        if type(value) is np.ndarray:
            size += value.size
    kind = kernel, count.bit_length(), size.bit_length()
    expected, start = _seconds.get(kind, 1), perf_counter()
    threads = (
        1 if expected < 2 * _LEAST_JOB else min(free_threads(), count, int(expected / _LEAST_JOB))
    )
    if threads > 1:
        bounds = [count * thread // threads for thread in range(threads + 1)]
        run_together([partial(kernel, first, stop, *arrays) for first, stop in pairwise(bounds)])
        taken = (perf_counter() - start - _LEAST_JOB / 2) * threads
    else:
        kernel(0, count, *arrays)
        taken = perf_counter() - start
    _seconds[kind] = min(taken, 2 * max(expected, _LEAST_JOB / 2))  # One hiccup changes little.


def in_turns(kernel: Callable[..., None], count: int, unit: int, *arguments: Any) -> None:
    """`parallel` for work whose cost depends on the picture: in more slices than threads, so that
    none waits for an unlucky one. They are whole units, while those are enough."""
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


def array(tensor: Tensor) -> np.ndarray:
    """A contiguous array of the tensor's values, sharing its memory where it can."""
    return tensor.contiguous().numpy()
