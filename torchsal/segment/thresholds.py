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
from torchsal.ops.maps import histograms, widened
from torchsal.segment.regions import mean_shift_regions


def otsu(maps: Tensor) -> Tensor:
    """Keep the pixels above Otsu's threshold, chosen among 256 levels.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float.

    Returns:
        Bool masks of that shape, on that device. A constant map gives an empty one.

    Raises:
        ValueError: The maps have another shape, or are not finite.

    Example:
        >>> otsu(torch.tensor([[[0.1, 0.2, 0.8, 0.9]]])).tolist()
        [[[False, False, True, True]]]
    """
    check_maps(maps)
    return chunkwise(_above_otsu, maps).view(maps.shape)


def twice_mean(maps: Tensor) -> Tensor:
    """Keep the pixels above twice the map's mean; in a map so bright that none is, its peak.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float.

    Returns:
        Bool masks of that shape, on that device. A constant map gives an empty one.

    Raises:
        ValueError: The maps have another shape, or are not finite.

    Example:
        >>> twice_mean(torch.tensor([[[0.0, 0.1, 0.4, 0.9]]])).tolist()
        [[[False, False, False, True]]]
    """
    check_maps(maps)
    return chunkwise(_above_twice_mean, maps).view(maps.shape)


def mean_shift(maps: Tensor, images: Tensor) -> Tensor:
    """Keep the mean-shift regions of the images that are salient in their maps.

    This is the protocol of Achanta et al., CVPR 2009, which Zhou et al. follow.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float.
        images: `(..., 3 or 1, H, W)`, uint8 or float in [0, 1].

    Returns:
        Bool masks of that shape, on that device. A constant map gives an empty one.

    Raises:
        ValueError: The shapes differ, a map is not finite, or the images have another range.

    Example:
        >>> image = torch.zeros(3, 40, 40)
        >>> image[0, 10:20, 10:20] = 1
        >>> int(mean_shift(torchsal.functional.blur(image[:1]), image).sum())
        100
    """
    return salient_regions(maps, mean_shift_regions(images))


def salient_regions(maps: Tensor, regions: Tensor) -> Tensor:
    """Keep the regions whose mean is above twice the map's mean.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float.
        regions: Of that shape: integer labels from 0, below the number of pixels.

    Returns:
        Bool masks of that shape, on that device. A constant map gives an empty one.

    Raises:
        ValueError: The shapes differ, a map is not finite, or a label is out of range.

    Example:
        >>> maps, regions = torch.tensor([[[0, 0, 0, 0.4, 1]]]), torch.tensor([[[0, 0, 0, 1, 1]]])
        >>> salient_regions(maps, regions).tolist()
        [[[False, False, False, True, True]]]
    """
    check_pair(maps, regions, "regions")
    pixels = maps.shape[-2:].numel()
    if regions.is_floating_point() or ((regions < 0) | (regions.long() >= pixels)).any():
        raise ValueError(f"regions must be integer labels from 0 to below {pixels}")
    return chunkwise(_in_salient_region, maps, regions).view(maps.shape)


def _above_otsu(maps: Tensor) -> Tensor:
    levels = to_levels(maps).flatten(1)
    counts = widened(histograms(levels, LEVELS))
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
