"""Maps as 256 levels, and tallies of those."""

import torch
from torch import Tensor

from torchsal.kernels.scoring import LEVELS, ON_A_LEVEL
from torchsal.ops.dispatch import fused
from torchsal.ops.maps import extremes, histograms, to_bytes


@fused(cpu="levels:quantize", cuda="levels:quantize")
def quantize(maps: Tensor) -> Tensor:
    """Finite float `(..., H, W)` maps as uint8.

    One that is constant, or whose values are levels already, keeps them. Any other is stretched.
    """
    low, high = extremes(maps).split(1, -1)
    rounding = (255 * maps).add_(0.5).frac_().sub_(0.5).abs_().amax((-2, -1), keepdim=True)
    fits = (rounding < ON_A_LEVEL) & (low >= 0) & (high <= 1) & (255 * (high - low) > 0.5)
    stays = fits | (high == low)
    offset = torch.where(stays, low - low.clamp(0, 1), low)
    return to_bytes((maps - offset).div_(torch.where(stays, 1, high - low)))


@fused(cpu="levels:count_levels")
def count_levels(levels: Tensor, groups: Tensor | None, count: int) -> Tensor:
    """int64 `(B, count, 256)`: how many pixels of each group have each level.

    Both are uint8 `(B, H, W)`, and the groups are below `count`. Without any, all are in the first.
    """
    bins = levels.long() if groups is None else levels.long().add_(groups, alpha=LEVELS)
    return histograms(bins.flatten(1), count * LEVELS).unflatten(1, (count, LEVELS))


@fused(cpu="levels:region_totals")
def region_totals(levels: Tensor, regions: Tensor, count: int) -> Tensor:
    """int64 `(B, count)`: the sum of uint8 `(B, H, W)` levels under each label below `count`."""
    return histograms(regions.flatten(1), count, levels.flatten(1).long())


def at_least(histogram: Tensor) -> Tensor:
    """For each bin of the last dimension, the count in that bin or a higher one."""
    return histogram.flip(-1).cumsum(-1).flip(-1)
