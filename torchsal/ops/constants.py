"""Bringing a method's fixed numbers to its input."""

from collections.abc import Sequence

import torch
from torch import Tensor


def constant(values: Tensor | Sequence[float], like: Tensor) -> Tensor:
    """`values` in the dtype and on the device of `like`, without waiting for that device."""
    on_host = torch.as_tensor(values, dtype=like.dtype, device="cpu")
    return on_host.to(like.device, non_blocking=True)
