"""How Numba kernels are compiled and spread over threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

# Reordering lets sums vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def jit(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, and keep the machine code on disk."""
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    return numba.njit(function, cache=True, **options)


def parallel(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over slices of `range(count)`, on torch's threads.

    Tensors arrive as contiguous arrays; outputs must be contiguous already.
    """
    arrays = [array(value) if isinstance(value, Tensor) else value for value in arguments]
    threads = max(1, min(torch.get_num_threads(), count))
    bounds = [count * thread // threads for thread in range(threads + 1)]
    others = [
        _pool(os.getpid()).submit(kernel, bounds[thread], bounds[thread + 1], *arrays)
        for thread in range(1, threads)
    ]
    kernel(bounds[0], bounds[1], *arrays)
    for other in others:
        other.result()


def array(tensor: Tensor) -> np.ndarray:
    """A contiguous array of the tensor's values, sharing its memory where it can."""
    return tensor.detach().contiguous().numpy()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One pool a process: a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(thread_name_prefix="torchsal")
