"""Making large allocations, and recognising failed ones."""

import math
import re

import numpy as np
import torch
from torch import Tensor

_LARGE = 2**22  # values; the heap has smaller blocks at hand
# Torch's CPU allocator; cuBLAS, cuSOLVER, cuFFT and cuDNN; the CUDA driver, which Triton quotes.
_MESSAGES = re.compile("CPUAllocator|bad_alloc|_ALLOC_FAILED|cusolverDnCreate|out of memory")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the same call might succeed on less data."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(_MESSAGES.search(str(error)))


def new_floats(*shape: int) -> Tensor:
    """An empty float32 tensor on the CPU, for a result that may be as large as a photograph."""
    if math.prod(shape) < _LARGE:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    # NumPy asks Linux for huge pages, which are five times as quick to touch for the first time.
    return torch.from_numpy(np.empty(shape, np.float32))
