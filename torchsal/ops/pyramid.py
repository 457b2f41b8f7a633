"""Gaussian pyramids of (..., H, W) planes."""

import torch
from torch import Tensor

from torchsal.ops.dispatch import Backend
from torchsal.ops.filters import Filter, separable_filter

# An even number of taps centres each sample on the 2×2 pixels that it replaces.
_BINOMIAL = Filter.centered([tap / 32 for tap in (1, 5, 10, 10, 5, 1)])
_LEAST_REDUCED_SIDE = 11


def smooth(planes: Tensor, filter: Filter, *, backend: Backend = "auto") -> Tensor:
    """A separable weighted mean that leaves out whatever lies beyond the border."""
    ones = torch.ones(planes.shape[-2:], dtype=planes.dtype, device=planes.device)
    total, weight = (
        separable_filter(x, filter, filter, "zeros", backend=backend) for x in (planes, ones)
    )
    return total / weight


def gaussian_pyramid(planes: Tensor, levels: int, *, backend: Backend = "auto") -> list[Tensor]:
    """The planes and `levels` - 1 successive halvings; a level with a side of 10 or less repeats."""
    pyramid = [planes]
    for _ in range(levels - 1):
        if min(planes.shape[-2:]) >= _LEAST_REDUCED_SIDE:
            planes = smooth(planes, _BINOMIAL, backend=backend)[..., :-1:2, :-1:2]
        pyramid.append(planes)
    return pyramid
