"""Gaussian pyramids of (..., H, W) planes."""

import torch
from torch import Tensor

from torchsal.ops.dispatch import fused
from torchsal.ops.filters import Filter, separable_filter

# An even number of taps centres each sample on the 2×2 pixels that it replaces.
_BINOMIAL = Filter.centered([tap / 32 for tap in (1, 5, 10, 10, 5, 1)])


def smooth(planes: Tensor, filter: Filter) -> Tensor:
    """A separable weighted mean that leaves out whatever lies beyond the border."""
    ones = torch.ones(planes.shape[-2:], dtype=planes.dtype, device=planes.device)
    total, weight = (separable_filter(x, filter, filter, "zeros") for x in (planes, ones))
    return total / weight


@fused(cpu="pyramid:halve", doubles=True)
def halve(planes: Tensor, filter: Filter) -> Tensor:
    """Every other pixel of the `smooth` planes; an odd side rounds down, as far as 1."""
    # Branches, not `max`: under torch.compile, nested symbolic maxima take minutes.
    rows, columns = (side - 1 if side > 1 else 1 for side in planes.shape[-2:])
    return smooth(planes, filter)[..., :rows:2, :columns:2]


def gaussian_pyramid(planes: Tensor, levels: int) -> list[Tensor]:
    """The planes and `levels` - 1 successive halvings."""
    pyramid = [planes]
    for _ in range(levels - 1):
        pyramid.append(halve(pyramid[-1], _BINOMIAL))
    return pyramid
