"""Recognising a failed allocation, which each library reports in its own way."""

import re

import torch

# Torch's CPU allocator; cuBLAS, cuSOLVER, cuFFT and cuDNN; the CUDA driver, which Triton quotes.
_MESSAGES = re.compile("CPUAllocator|bad_alloc|_ALLOC_FAILED|cusolverDnCreate|out of memory")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the same call might succeed on less data."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(_MESSAGES.search(str(error)))
