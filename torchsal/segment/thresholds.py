"""The rules that decide which pixels, or which regions, are salient."""

import torch
from torch import Tensor

from torchsal.metrics.inputs import (
    LEVELS,
    as_rows,
    check_maps,
    check_pair,
    chunkwise,
    to_levels,
)
from torchsal.ops.maps import histograms
from torchsal.segment.regions import mean_shift_regions


def otsu(maps: Tensor) -> Tensor:
    """Keep the pixels above Otsu's threshold, chosen among 256 levels.

    >>> otsu(torch.tensor([[[0.1, 0.2, 0.8, 0.9]]])).tolist()
    [[[False, False, True, True]]]
    """
    check_maps(maps)
    return chunkwise(_above_otsu, maps).view(maps.shape)


def twice_mean(maps: Tensor) -> Tensor:
    """Keep the pixels above twice the map's mean; in a map so bright that none is, its peak."""
    check_maps(maps)
    return chunkwise(_above_twice_mean, maps).view(maps.shape)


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
    pixels = maps.shape[-2:].numel()
    if regions.is_floating_point() or ((regions < 0) | (regions.long() >= pixels)).any():
        raise ValueError(f"regions must be integer labels from 0 to below {pixels}")
    return chunkwise(_in_salient_region, maps, regions).view(maps.shape)


def _above_otsu(maps: Tensor) -> Tensor:
    levels = to_levels(maps).flatten(1)
    counts = histograms(levels, LEVELS).double()
    below = counts.cumsum(1)
    moment = (counts * torch.arange(LEVELS, device=maps.device)).cumsum(1)
    total, total_moment = below[:, -1:], moment[:, -1:]
    # The variance between the two classes, but for a constant factor.
    spread = (total_moment * below - moment * total) ** 2 / (below * (total - below)).clamp(min=1)
    best, threshold = spread.max(1, keepdim=True)
    return levels > torch.where(best > 0, threshold, LEVELS - 1).to(torch.uint8)


def _above_twice_mean(maps: Tensor) -> Tensor:
    values = as_rows(maps)
    peak, floor = values.amax(1, keepdim=True), values.amin(1, keepdim=True)
    threshold = torch.minimum(2 * values.mean(1, keepdim=True), peak.nextafter(floor))
    return values > torch.where(peak > floor, threshold, peak)


def _in_salient_region(maps: Tensor, regions: Tensor) -> Tensor:
    values, labels = as_rows(maps), regions.flatten(1).long()
    excess = values - 2 * values.mean(1, keepdim=True)
    return (torch.zeros_like(values).scatter_add_(1, labels, excess) > 0).gather(1, labels)
