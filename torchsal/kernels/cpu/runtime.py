"""How Numba kernels are compiled and spread over threads."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from torch import Tensor

from torchsal.kernels.cpu.cache import KernelCache
from torchsal.kernels.cpu.process import keep_freed_memory
from torchsal.kernels.cpu.threads import free_threads, run_together

keep_freed_memory()

_WORTH_SHARING = 2**16  # values: with fewer, waking the other threads takes longer than the work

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


def parallel(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over slices of `range(count)`, on torch's threads.

    Tensors arrive as contiguous arrays; outputs must be contiguous already.
    """
    arrays = [array(value) if isinstance(value, Tensor) else value for value in arguments]
    threads = min(free_threads(), count)
    if threads <= 1:
        kernel(0, count, *arrays)
        return
    bounds = [count * thread // threads for thread in range(threads + 1)]
    run_together([partial(kernel, start, stop, *arrays) for start, stop in pairwise(bounds)])


def stream(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """`parallel`, for a kernel that does little with each value of its arrays."""
    if sum(x.size for x in arguments if isinstance(x, np.ndarray)) < _WORTH_SHARING:
        kernel(0, count, *arguments)
    else:
        parallel(kernel, count, *arguments)


def array(tensor: Tensor) -> np.ndarray:
    """A contiguous array of the tensor's values, sharing its memory where it can."""
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous().numpy()
