"""Operations on finished (..., H, W) maps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused


@fused(cpu="maps:extremes")
def extremes(planes: Tensor) -> Tensor:
    """(..., 1, 2): the least and the greatest value of each plane. NaN spoils at least one."""
    return torch.cat([planes.amin((-2, -1), keepdim=True), planes.amax((-2, -1), keepdim=True)], -1)


@fused(cpu="maps:is_flat", cuda="maps:is_flat")
def is_flat(images: Tensor, span: float) -> Tensor:
    """(B, 1, 1, 1): whether no channel of a (B, C, H, W) image spans more than `span`."""
    low, high = extremes(images).split(1, -1)
    return (high - low).amax(1, keepdim=True) <= span


def stretch(maps: Tensor, reuse: bool = False) -> Tensor:
    """Rescale each plane linearly to [0, 1]; a constant plane becomes zeros.

    `reuse` overwrites the maps.
    """
    return stretched(maps, reuse)


@fused(
    Backward(["maps"], cpu="maps:stretched_backward"), cpu="maps:stretched", cuda="maps:stretched"
)
def stretched(maps: Tensor, reuse: bool) -> Tensor:
    """`stretch`, with every argument by position."""
    low = maps.amin((-2, -1), keepdim=True)
    extent = maps.amax((-2, -1), keepdim=True) - low
    return (maps.sub_(low) if reuse else maps - low).div_(torch.where(extent > 0, extent, 1))


@fused(Backward(["images"], cpu="maps:to_unit_range_backward"), cpu="maps:to_unit_range")
def to_unit_range(images: Tensor) -> Tensor:
    """New floats in [0, 1]: uint8 is scaled, and floats are clamped, with 0 for NaN."""
    if not images.is_floating_point():
        return to_floats(images)
    clamped = images.nan_to_num().clamp_(0, 1)
    # Black and white keep their gradient, on which versions of `clamp` differ.
    return torch.where(clamped == images, images, clamped) if images.requires_grad else clamped


def to_bytes(values: Tensor) -> Tensor:
    """Floats in [0, 1], or bools, as the nearest of 256 levels. uint8 stays as it is."""
    if values.dtype == torch.bool:
        return values.byte().mul_(255)
    return values if values.dtype == torch.uint8 else values.mul(255).round_().byte()


def to_floats(values: Tensor) -> Tensor:
    """uint8 as float32 in [0, 1]. Floats stay as they are."""
    return values.float().div_(255) if values.dtype == torch.uint8 else values


def widened(values: Tensor) -> Tensor:
    """As float64; or as float32 on a device that has none, such as Apple's."""
    try:
        values.new_empty(0, dtype=torch.float64)
    except (TypeError, RuntimeError):
        return values.float()
    return values.double()


def histograms(bins: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """(..., count): how many of the (..., N) integers in [0, count) each bin holds, as int64; or
    the sum of their `weights`."""
    if weights is None:
        weights = bins.new_ones((), dtype=torch.int64)
    totals = torch.zeros((*bins.shape[:-1], count), dtype=weights.dtype, device=bins.device)
    return totals.scatter_add_(-1, bins.long(), weights.expand_as(bins))


def centered_gaussian(size: Sequence[int], sigma: float, like: Tensor) -> Tensor:
    """An (H, W) Gaussian of height 1, whose `sigma` is a share of each side."""

    def profile(length: int) -> Tensor:
        centers = (torch.arange(length, dtype=like.dtype, device=like.device) + 0.5) / length
        return (-0.5 * ((centers - 0.5) / sigma) ** 2).exp()

    return profile(size[0])[:, None] * profile(size[1])
