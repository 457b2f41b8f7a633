"""Salient-object metrics, with the conventions of PySODMetrics.

An 8-bit map takes only 256 values, so one pass over the pixels fills a histogram by level, by
ground truth and by quadrant. Every metric but the weighted F-measure is read from that histogram.
"""

import math

import torch
from torch import Tensor

from torchsal.kernels.scoring import BETA_SQUARED, EPS, LEVELS
from torchsal.ops.dispatch import fused
from torchsal.ops.levels import at_least
from torchsal.ops.maps import widened

PARTS = 8
SCORES = ("mae", "adaptive_f", "s_measure", "e_measure", "iou")
CURVES = ("precision", "recall", "f", "fallout")


def f_measure(precision: Tensor, recall: Tensor) -> Tensor:
    """The F-measure with beta² = 0.3; zero where both arguments are."""
    return (1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall + EPS)


@fused(cpu="object_scores:mask_parts")
def mask_parts(masks: Tensor) -> Tensor:
    """Of bool `(B, H, W)` masks, as uint8: twice a pixel's quadrant about the centroid, plus 1 in
    the object."""
    sides = []
    for other_dim in (2, 1):
        profile = masks.sum(other_dim)
        position = torch.arange(profile.shape[1], device=profile.device)
        moment = widened((profile * position).sum(1, keepdim=True))
        centroid = (moment / profile.sum(1, keepdim=True).clamp(min=1)).round()
        sides.append((position > centroid).unsqueeze(other_dim))
    below, right = sides
    return masks.byte().add_(below, alpha=4).add_(right, alpha=2)


@fused(cpu="object_scores:histogram_scores", cuda="object_scores:histogram_scores")
def histogram_scores(counts: Tensor) -> tuple[Tensor, Tensor]:
    """From `(B, PARTS, 256)` counts of levels by `mask_parts`: `(B, 5)` `SCORES`, and
    `(B, 4, 256)` `CURVES` at the thresholds 0 to 255. Both are float64.

    An empty mask has NaN for its IoU. Without an object or a background, so has the fallout.
    """
    by_quadrant = widened(counts).unflatten(1, (4, 2))
    histogram = by_quadrant.sum(1)  # of the background, and of the object
    every = histogram.sum(1)
    values = _stretched_values(every)
    pixels, area = every.sum(1, keepdim=True), histogram[:, 1].sum(1, keepdim=True)
    mean = (every * values).sum(1, keepdim=True) / pixels

    def above(chosen: Tensor) -> tuple[Tensor, ...]:
        return (histogram * chosen[:, None]).sum(2, keepdim=True).unbind(1)

    def rates(false_positives: Tensor, hits: Tensor) -> tuple[Tensor, Tensor]:
        return hits / (hits + false_positives).clamp(min=1), hits / area.clamp(min=1)

    def unless_trivial(score: Tensor, empty: Tensor, full: Tensor) -> Tensor:
        return torch.where(area == 0, empty, torch.where(area == pixels, full, score))

    errors = histogram[:, 0] * values + histogram[:, 1] * (1 - values)
    adaptive_f = f_measure(*rates(*above(values >= (2 * mean).clamp(max=1))))
    structure = _object_similarity(histogram, values) + _region_similarity(by_quadrant, values)
    s_measure = unless_trivial((structure / pixels).clamp(min=0) / 2, 1 - mean, mean)
    false_positives, hits = above(values > 0.5)
    iou = torch.where(area > 0, hits / (area + false_positives), math.nan)

    thresholds = (values * 255).long().clamp(0, 255)[:, None].expand_as(histogram)
    by_threshold = torch.zeros_like(histogram).scatter_add_(2, thresholds, histogram)
    false_positives, hits = at_least(by_threshold).unbind(1)
    selected = hits + false_positives
    aligned = unless_trivial(_alignment(hits, selected, area, pixels), pixels - selected, selected)
    e_measure = aligned.mean(1, keepdim=True) / (pixels - 1).clamp(min=1)
    precision, recall = rates(false_positives, hits)
    fallout = torch.where(area > 0, false_positives / (pixels - area), math.nan)
    return (
        torch.cat([errors.sum(1, keepdim=True) / pixels, adaptive_f, s_measure, e_measure, iou], 1),
        torch.stack([precision, recall, f_measure(precision, recall), fallout], 1),
    )


def _stretched_values(histogram: Tensor) -> Tensor:
    """What each level stands for once the map is stretched; a constant map keeps its value.

    Thresholds truncate these values, so the order of operations is the reference's exactly.
    """
    levels = torch.arange(LEVELS, dtype=histogram.dtype, device=histogram.device)
    unit = levels / levels[-1:]  # a scalar divisor would become a multiplication on CUDA
    low = torch.where(histogram > 0, unit, 1).amin(1, keepdim=True)
    high = torch.where(histogram > 0, unit, 0).amax(1, keepdim=True)
    return torch.where(high > low, (unit - low) / (high - low), unit)


def _alignment(hits: Tensor, selected: Tensor, area: Tensor, pixels: Tensor) -> Tensor:
    """The enhanced alignment of Fan et al., IJCAI 2018, summed over the pixels."""

    def of(predicted: int, actual: int) -> Tensor:
        map_bias, mask_bias = predicted - selected / pixels, actual - area / pixels
        return (1 + 2 * map_bias * mask_bias / (map_bias**2 + mask_bias**2 + EPS)) ** 2 / 4

    misses = area - hits
    return (
        hits * of(1, 1)
        + (selected - hits) * of(1, 0)
        + misses * of(0, 1)
        + (pixels - selected - misses) * of(0, 0)
    )


def _object_similarity(histogram: Tensor, values: Tensor) -> Tensor:
    """One term of the structure measure of Fan et al., ICCV 2017, summed over the pixels."""
    count, mean, variance = _moments(histogram, torch.stack([1 - values, values], dim=1))
    return (count * 2 * mean / (mean**2 + 1 + variance.sqrt() + EPS)).sum(1, keepdim=True)


def _region_similarity(by_quadrant: Tensor, values: Tensor) -> Tensor:
    """Its other term."""
    values, foreground = values[:, None], by_quadrant[:, :, 1]
    count, mean, variance = _moments(by_quadrant.sum(2), values)
    area, degrees = foreground.sum(2), (count - 1).clamp(min=1)
    share = area / count.clamp(min=1)
    covariance = (foreground * (values - mean[..., None])).sum(2) / degrees
    covariance = torch.where(area == count, 0, covariance)
    numerator = 4 * mean * share * covariance
    denominator = (mean**2 + share**2) * (variance + area * (1 - share) / degrees)
    similarity = torch.where(denominator == 0, 1, numerator / (denominator + EPS))
    return (count * similarity).sum(1, keepdim=True)


def _moments(counts: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Count, mean and sample variance of histograms. One filled bin has a variance of exactly 0."""
    count = counts.sum(-1)
    mean = (counts / count.clamp(min=1)[..., None] * values).sum(-1)
    variance = (counts * (values - mean[..., None]) ** 2).sum(-1) / (count - 1).clamp(min=1)
    return count, mean, variance
