"""Operations on finished (..., H, W) maps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsal.ops.dispatch import fused


@fused
def extremes(planes: Tensor) -> Tensor:
    """(..., 1, 2): the least and the greatest value of each plane."""
    return torch.cat([planes.amin((-2, -1), keepdim=True), planes.amax((-2, -1), keepdim=True)], -1)


@fused
def stretch(maps: Tensor) -> Tensor:
    """Rescale each plane linearly to [0, 1]; a constant plane becomes zeros."""
    low = maps.amin((-2, -1), keepdim=True)
    extent = maps.amax((-2, -1), keepdim=True) - low
    return (maps - low) / torch.where(extent > 0, extent, 1)


def centered_gaussian(size: Sequence[int], sigma: float, like: Tensor) -> Tensor:
    """An (H, W) Gaussian of height 1, whose `sigma` is a share of each side."""

    def profile(length: int) -> Tensor:
        centers = (torch.arange(length, dtype=like.dtype, device=like.device) + 0.5) / length
        return (-0.5 * ((centers - 0.5) / sigma) ** 2).exp()

    return profile(size[0])[:, None] * profile(size[1])


@fused
def emphasized_sum(maps: Tensor, weights: tuple[float, ...], least_range: float) -> Tensor:
    """The weighted sum of S·max(S - mean S, 0) over the channels of (B, C, H, W) maps.

    S is each channel stretched as if it spanned at least `least_range`.
    """
    low = maps.amin((-2, -1), keepdim=True)
    maps = (maps - low) / (maps.amax((-2, -1), keepdim=True) - low).clamp_min(least_range)
    channels = (maps * (maps - maps.mean((-2, -1), keepdim=True)).relu()).split(1, 1)
    return torch.stack(
        [channel * weight for channel, weight in zip(channels, weights, strict=True)]
    ).sum(0)
