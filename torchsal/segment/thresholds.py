"""The rules that decide which pixels, or which regions, are salient."""

import torch
from torch import Tensor

from torchsal.metrics.inputs import (
    LEVELS,
    as_planes,
    check_maps,
    check_pair,
    count_values,
    to_levels,
)
from torchsal.segment.regions import mean_shift_regions


def otsu(maps: Tensor) -> Tensor:
    """Keep the pixels above Otsu's threshold, chosen among 256 levels.

    >>> otsu(torch.tensor([[[0.1, 0.2, 0.8, 0.9]]])).tolist()
    [[[False, False, True, True]]]
    """
    check_maps(maps)
    levels = to_levels(as_planes(maps)).flatten(1)
    counts = count_values(levels, LEVELS).double()
    below = counts.cumsum(1)
    moment = (counts * torch.arange(LEVELS, device=maps.device)).cumsum(1)
    total, total_moment = below[:, -1:], moment[:, -1:]
    # The variance between the two classes, but for a constant factor.
    spread = (total_moment * below - moment * total) ** 2 / (below * (total - below)).clamp(min=1)
    best, threshold = spread.max(1, keepdim=True)
    return ((levels > threshold) & (best > 0)).view(maps.shape)


def twice_mean(maps: Tensor) -> Tensor:
    """Keep the pixels above twice the map's mean; in a map so bright that none is, its peak."""
    check_maps(maps)
    maps = maps.detach().double()
    peak, floor = maps.amax((-2, -1), keepdim=True), maps.amin((-2, -1), keepdim=True)
    return ((maps > 2 * maps.mean((-2, -1), keepdim=True)) | (maps == peak)) & (peak > floor)


def mean_shift(maps: Tensor, images: Tensor) -> Tensor:
    """Keep the mean-shift regions of `images`, `(..., 3, H, W)`, that are salient in `maps`.

    This is the protocol of Achanta et al., CVPR 2009, which Zhou et al. follow.
    """
    return salient_regions(maps, mean_shift_regions(images))


def salient_regions(maps: Tensor, regions: Tensor) -> Tensor:
    """Keep the regions whose mean is above twice the map's mean.

    `regions` holds labels from 0, below the number of pixels, and has the shape of `maps`.
    """
    check_pair(maps, regions, "regions")
    values, labels = as_planes(maps).flatten(1).double(), as_planes(regions).flatten(1).long()
    excess = values - 2 * values.mean(1, keepdim=True)
    totals = torch.zeros_like(values).scatter_add_(1, labels, excess)
    return (totals.gather(1, labels) > 0).view(maps.shape)
