"""Making large allocations, and recognising failed ones."""

import math
import os
import re
import weakref
from collections import deque

import numpy as np
import torch
from torch import Tensor

_LARGE = 2**22  # values; the heap has smaller blocks at hand
_LARGEST_KEPT = 2**25
# The last large block that was freed. Paging in a new one takes longer than a detector's own work.
_spare: deque[np.ndarray] = deque(maxlen=1)
# Torch's CPU allocator; cuBLAS, cuSOLVER, cuFFT and cuDNN; the CUDA driver, which Triton quotes.
_MESSAGES = re.compile("CPUAllocator|bad_alloc|_ALLOC_FAILED|cusolverDnCreate|out of memory")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the same call might succeed on less data."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(_MESSAGES.search(str(error)))


def new_floats(*shape: int) -> Tensor:
    """An empty float32 tensor on the CPU, for a result that may be as large as a photograph."""
    if (count := math.prod(shape)) < _LARGE:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    try:
        block = _spare.pop()
    except IndexError:
        block = np.empty(0, np.float32)
    if not count <= len(block) <= 2 * count:
        block = np.empty(count, np.float32)  # NumPy asks Linux for huge pages, and torch does not.
    values = block[:count].reshape(shape)
    if len(block) <= _LARGEST_KEPT and may_keep_memory():
        weakref.finalize(values, _spare.append, block)
    return torch.from_numpy(values)


def may_keep_memory() -> bool:
    """Whether freed memory may be held for the next call. `TORCHSAL_KEEP_HEAP=0` forbids it."""
    return os.environ.get("TORCHSAL_KEEP_HEAP") != "0"
