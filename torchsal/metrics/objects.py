"""Salient-object metrics, with the conventions of PySODMetrics.

An 8-bit map takes only 256 values, so one pass over the pixels fills a histogram by level, by
ground truth and by quadrant. Every metric but the weighted F-measure is read from that histogram.
"""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsal.metrics.inputs import (
    EPS,
    LEVELS,
    as_planes,
    at_least,
    check_pair,
    in_chunks,
    to_levels,
)
from torchsal.metrics.scores import MaskScores, Statistics
from torchsal.ops.distance import distance_transform
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.maps import extremes, histograms, widened

BETA_SQUARED = 0.3
_DEPENDENCY = Filter.gaussian(7, sigma=5)


def f_measure(precision: Tensor, recall: Tensor) -> Tensor:
    """The F-measure with beta² = 0.3; zero where both arguments are."""
    return (1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall + EPS)


class ObjectTruth:
    """Bool masks `(..., 1, H, W)`, and what metrics derive from them, shared between methods."""

    def __init__(self, masks: Tensor) -> None:
        self.masks = as_planes(masks)

    @cached_property
    def bins(self) -> Tensor:
        """Each pixel's first histogram bin: by quadrant about the centroid, then by truth."""
        sides = []
        for other_dim in (2, 1):
            profile = self.masks.sum(other_dim, dtype=torch.int32)
            position = torch.arange(profile.shape[1], device=profile.device)
            moment = widened((profile * position).sum(1, keepdim=True))
            centroid = (moment / profile.sum(1, keepdim=True).clamp(min=1)).round()
            sides.append((position > centroid).short().unsqueeze(other_dim))
        below, right = sides
        return ((4 * below + 2 * right) + self.masks) * LEVELS

    @cached_property
    def distances(self) -> tuple[Tensor, Tensor]:
        """The weight of a background error at each pixel, and the nearest foreground pixel."""
        distance, nearest = distance_transform(self.masks)
        # The clamp keeps exp2 out of denormal numbers, which are slow.
        weight = 2 - distance.clamp_(max=200).mul_(-1 / 5).exp2_()
        return weight.masked_fill_(self.masks, 0), nearest.flatten(1)


class ObjectComparison:
    """Maps `(..., 1, H, W)` against their masks. Each method scores every image, in float64."""

    def __init__(self, maps: Tensor, truth: ObjectTruth) -> None:
        self.truth = truth
        self.levels = to_levels(as_planes(maps))
        self.pixels = maps.shape[-2] * maps.shape[-1]
        counts = histograms((truth.bins + self.levels).flatten(1), 8 * LEVELS)
        self.by_quadrant = widened(counts).unflatten(1, (4, 2, LEVELS))
        self.histogram = self.by_quadrant.sum(1)
        self.background, self.foreground = self.histogram.unbind(1)
        self.area = self.foreground.sum(1)
        self.values = self._stretched_values()

    def statistics(self) -> Statistics:
        """All that `ObjectScores` accumulates."""
        precision, recall = self.precision_recall()
        return {
            "mae": self.mae(),
            "adaptive_f": self.adaptive_f(),
            "weighted_f": self.weighted_f(),
            "s_measure": self.s_measure(),
            "e_measure": self.e_measure(),
            "iou": self.iou(),
            "precision": precision.float(),
            "recall": recall.float(),
            "f": f_measure(precision, recall).float(),
            "fallout": self.fallout().float(),
        }

    def mae(self) -> Tensor:
        errors = self.background * self.values + self.foreground * (1 - self.values)
        return errors.sum(1) / self.pixels

    def precision_recall(self) -> tuple[Tensor, Tensor]:
        """Both `(B, 256)`, for the thresholds 0 to 255."""
        false_positives, hits = self._selected
        return hits / (hits + false_positives).clamp(min=1), hits / self.area.clamp(min=1)[:, None]

    def fallout(self) -> Tensor:
        """The false positive rate, `(B, 256)`; NaN without an object or without a background."""
        return torch.where(
            self.area[:, None] > 0, self._selected[0] / (self.pixels - self.area)[:, None], math.nan
        )

    def adaptive_f(self) -> Tensor:
        chosen = self.values >= (2 * self._mean).clamp(max=1)[:, None]
        false_positives, hits = (self.histogram * chosen[:, None]).sum(2).unbind(1)
        return f_measure(
            hits / (hits + false_positives).clamp(min=1), hits / self.area.clamp(min=1)
        )

    def iou(self) -> Tensor:
        """Of the stretched map above a half; NaN for an empty mask."""
        false_positives, hits = (self.histogram * (self.values > 0.5)[:, None]).sum(2).unbind(1)
        return torch.where(self.area > 0, hits / (self.area + false_positives), math.nan)

    def e_measure(self) -> Tensor:
        """Fan et al., IJCAI 2018, averaged over the 256 thresholds."""
        false_positives, hits = self._selected
        area, selected = self.area[:, None], hits + false_positives
        misses = area - hits

        def alignment(predicted: int, actual: int) -> Tensor:
            map_bias, mask_bias = predicted - selected / self.pixels, actual - area / self.pixels
            return (1 + 2 * map_bias * mask_bias / (map_bias**2 + mask_bias**2 + EPS)) ** 2 / 4

        total = (
            hits * alignment(1, 1)
            + false_positives * alignment(1, 0)
            + misses * alignment(0, 1)
            + (self.pixels - selected - misses) * alignment(0, 0)
        )
        total = self._unless_trivial(total, area, empty=self.pixels - selected, full=selected)
        return total.mean(1) / max(self.pixels - 1, 1)

    def s_measure(self) -> Tensor:
        """Fan et al., ICCV 2017: the mean of an object term and a region term."""
        score = (self._object_similarity() + self._region_similarity()).clamp(min=0) / 2
        return self._unless_trivial(score, self.area, empty=1 - self._mean, full=self._mean)

    def weighted_f(self) -> Tensor:
        """Margolin et al., CVPR 2014, with beta = 1."""
        background_weight, nearest = self.truth.distances
        slope = self.values[:, 1:2, None] - self.values[:, :1, None]
        saliency = self.levels.float().mul_(slope.float()).add_(self.values[:, :1, None].float())
        # The foreground's errors, each also spread to the background pixels nearest to it.
        errors = (1 - saliency).flatten(1).gather(1, nearest).view_as(saliency)
        blurred = separable_filter(errors, _DEPENDENCY, _DEPENDENCY, "zeros")
        missed = _total(torch.minimum(errors, blurred).mul_(self.truth.masks))
        false_positives = _total(saliency.mul_(background_weight))
        hits = self.area - missed
        precision, recall = hits / (hits + false_positives + EPS), hits / self.area.clamp(min=1)
        return 2 * precision * recall / (precision + recall + EPS)

    def _stretched_values(self) -> Tensor:
        """What each level stands for once the map is stretched; a constant map keeps its value.

        Thresholds truncate these values, so the order of operations is the reference's exactly.
        """
        levels = torch.arange(LEVELS, dtype=self.area.dtype, device=self.levels.device)
        unit = levels / levels[-1:]  # a scalar divisor would become a multiplication on CUDA
        present = self.histogram.sum(1) > 0
        low = torch.where(present, unit, 1).amin(1, keepdim=True)
        high = torch.where(present, unit, 0).amax(1, keepdim=True)
        return torch.where(high > low, (unit - low) / (high - low), unit)

    @cached_property
    def _mean(self) -> Tensor:
        return (self.histogram.sum(1) * self.values).sum(1) / self.pixels

    @cached_property
    def _selected(self) -> tuple[Tensor, ...]:
        """Background and foreground pixels at or above each threshold, both `(B, 256)`."""
        threshold = (self.values * 255).long().clamp(0, 255)[:, None].expand_as(self.histogram)
        counts = torch.zeros_like(self.histogram).scatter_add_(2, threshold, self.histogram)
        return at_least(counts).unbind(1)

    def _unless_trivial(self, score: Tensor, area: Tensor, empty: Tensor, full: Tensor) -> Tensor:
        return torch.where(area == 0, empty, torch.where(area == self.pixels, full, score))

    def _object_similarity(self) -> Tensor:
        agreement = torch.stack([1 - self.values, self.values], dim=1)
        count, mean, variance = _moments(self.histogram, agreement)
        return (count * 2 * mean / (mean**2 + 1 + variance.sqrt() + EPS)).sum(1) / self.pixels

    def _region_similarity(self) -> Tensor:
        values, foreground = self.values[:, None], self.by_quadrant[:, :, 1]
        count, mean, variance = _moments(self.by_quadrant.sum(2), values)
        area, degrees = foreground.sum(2), (count - 1).clamp(min=1)
        share = area / count.clamp(min=1)
        covariance = (foreground * (values - mean[..., None])).sum(2) / degrees
        covariance = torch.where(area == count, 0, covariance)
        numerator = 4 * mean * share * covariance
        denominator = (mean**2 + share**2) * (variance + area * (1 - share) / degrees)
        similarity = torch.where(denominator == 0, 1, numerator / (denominator + EPS))
        return (count * similarity).sum(1) / self.pixels


class ObjectScores(MaskScores):
    """All eight object metrics, each in [0, 1], and the precision-recall curve, over any batches.

    Args:
        masks: "graded" takes values above half of white, and "labels" every value but 0. By default
            the masks seen so far decide.

    Raises:
        ValueError: In `update`: the shapes or devices differ, or a value is not finite.

    Example:
        >>> masks = torch.zeros(2, 1, 8, 8, dtype=torch.bool)
        >>> masks[..., 2:5, 3:7] = True
        >>> scores = ObjectScores()
        >>> scores.update(masks.float(), masks)
        >>> round(scores.compute()["max_f"], 6)
        1.0
    """

    _STATISTICS = (
        *("mae", "adaptive_f", "weighted_f", "s_measure", "e_measure", "iou"),
        *("precision", "recall", "f", "fallout"),
    )
    _CURVES_ONLY = ("precision", "recall", "fallout")

    def update(self, maps: Tensor, masks: Tensor) -> None:
        """Score `maps` against `masks`, both `(..., 1, H, W)`."""
        check_pair(maps, masks, "masks")
        for some_maps, some_masks in in_chunks(maps, self._survey.read(masks)):
            self.add(ObjectComparison(some_maps, ObjectTruth(some_masks)).statistics())

    def precision_recall(self) -> tuple[Tensor, Tensor]:
        """Mean precision and mean recall at the thresholds 0 to 255."""
        means = self._means()
        return means["precision"], means["recall"]

    def f_curve(self) -> Tensor:
        """The mean F-measure at the thresholds 0 to 255."""
        return self.statistics()["f"].double().mean(0)

    def roc(self) -> tuple[Tensor, Tensor]:
        """Mean false and true positive rates, from (0, 0) to (1, 1), of the images with both."""
        statistics = self.statistics()
        defined = statistics["fallout"][:, 0].isfinite()
        x, y = (statistics[name][defined].double().mean(0) for name in ("fallout", "recall"))
        return pad(x.flip(0), (1, 0)), pad(y.flip(0), (1, 0))

    def per_image(self) -> Statistics:
        """Each image's own scores. Its `max_f` is taken at the whole set's best threshold."""
        curves = self.statistics()["f"].double()
        best = curves.mean(0).argmax()
        return {"max_f": curves[:, best], "mean_f": curves.mean(1), **super().per_image()}

    def _summarize(self, means: Statistics) -> Statistics:
        averaged = ("adaptive_f", "weighted_f", "s_measure", "e_measure", "mae", "iou")
        return {
            "max_f": means["f"].amax(-1),
            "mean_f": means["f"].mean(-1),
            **{name: means[name] for name in averaged},
        }


def absolute_error(maps: Tensor, masks: Tensor) -> Tensor:
    """`ObjectComparison.mae`, with the gradient that it would have if maps were not rounded."""
    error = ObjectComparison(maps, ObjectTruth(masks)).mae()
    if not maps.requires_grad:
        return error
    maps = maps.to(torch.promote_types(maps.dtype, torch.float32))
    low, high = extremes(maps).split(1, -1)
    varies = high > low
    values = (maps - low * varies) / torch.where(varies, high - low, 1)
    unrounded = torch.where(masks, 1 - values, values).mean((1, 2, 3))
    return error + (unrounded - unrounded.detach())


def _moments(counts: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Count, mean and sample variance of histograms. One filled bin has a variance of exactly 0."""
    count = counts.sum(-1)
    mean = (counts / count.clamp(min=1)[..., None] * values).sum(-1)
    return (
        count,
        mean,
        (counts * (values - mean[..., None]) ** 2).sum(-1) / (count - 1).clamp(min=1),
    )


def _total(planes: Tensor) -> Tensor:
    """Sum each plane row by row, so that the result depends on neither batch nor threads."""
    return widened(planes.sum(2)).sum(1)
