"""Bringing a method's fixed numbers to its input."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from torchsal.ops.dispatch import is_tracing


def constant(values: Tensor | Sequence[float], like: Tensor) -> Tensor:
    """`values` in the dtype and on the device of `like`, to be read and never written.

    Plain numbers are sent to a device once. No later call waits for it.
    """
    if isinstance(values, Tensor) or is_tracing() or type(like) is not Tensor:
        on_host = torch.as_tensor(values, dtype=like.dtype, device="cpu")
        return on_host.to(like.device, non_blocking=True)
    return _kept(tuple(values), like.dtype, like.device)


@cache  # Never evicted: a CUDA graph goes on reading their memory.
def _kept(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # Or autograd could never use it.
        return torch.tensor(values, dtype=dtype, device=device)
