"""The weighted F-measure of Margolin et al., CVPR 2014, with beta = 1."""

import torch
from torch import Tensor

from torchsal.kernels.scoring import DEPENDENCY, EPS, HALVING, RADIUS, REACH
from torchsal.ops.dispatch import fused
from torchsal.ops.distance import distance_transform
from torchsal.ops.filters import separable_filter
from torchsal.ops.maps import widened


@fused(cpu="weighted_f:surroundings", cuda="weighted_f:surroundings")
def surroundings(masks: Tensor) -> tuple[Tensor, Tensor]:
    """All that the measure needs of bool `(B, H, W)` masks, in two planes of that shape.

    They are the float32 weight of a false positive, which is 0 in the object; and the flat int32
    index of the object's nearest pixel, or the pixel's own if no window in the object can reach it.
    """
    distance, nearest = distance_transform(masks)
    own = torch.arange(masks.shape[1:].numel(), device=masks.device).view(masks.shape[1:])
    sources = torch.where(distance.square() < 2 * RADIUS**2 + 0.5, nearest, own)
    weights = 2 - (distance.clamp(max=REACH) / -HALVING).exp2()
    return weights.masked_fill_(masks, 0), sources.int()


@fused(cpu="weighted_f:weighted_f", cuda="weighted_f:weighted_f")
def weighted_f(levels: Tensor, weights: Tensor, sources: Tensor) -> Tensor:
    """float64 `(B,)`, of uint8 `(B, H, W)` maps and their masks' `surroundings`.

    The maps are stretched, but a constant one keeps its value.
    """
    low, high = levels.amin((1, 2), keepdim=True), levels.amax((1, 2), keepdim=True)
    low, high = (torch.where(high > low, x, end).float() for x, end in ((low, 0), (high, 255)))
    inside, extent = weights == 0, (high - low).flatten()
    # The object's errors, each also spread to the background pixels nearest to it.
    errors = (high - levels).flatten(1).gather(1, sources.flatten(1).long()).view_as(levels)
    blurred = separable_filter(errors, DEPENDENCY, DEPENDENCY, "zeros")
    area = inside.sum((1, 2))
    hits = area - _total(torch.minimum(errors, blurred).mul_(inside)) / extent
    false_positives = _total((levels - low).mul_(weights)) / extent
    precision, recall = hits / (hits + false_positives + EPS), hits / area.clamp(min=1)
    return 2 * precision * recall / (precision + recall + EPS)


def _total(planes: Tensor) -> Tensor:
    """Sum each plane row by row, so that the result depends on neither batch nor threads."""
    return widened(planes.sum(2)).sum(1)
