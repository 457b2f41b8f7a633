"""Salient-object metrics, with the conventions of PySODMetrics."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsal.metrics.inputs import as_planes, check_pair, in_chunks, once, to_levels
from torchsal.metrics.scores import MaskScores, Statistics
from torchsal.ops.levels import count_levels, region_totals
from torchsal.ops.maps import extremes, widened
from torchsal.ops.object_scores import CURVES, PARTS, SCORES, histogram_scores, mask_parts
from torchsal.ops.regions import MIN_AREA
from torchsal.ops.weighted_f import surroundings, weighted_f


class ObjectTruth:
    """Bool masks `(..., 1, H, W)`, and what metrics derive from them, shared between methods.

    With the images' `regions`, as `segment.mean_shift_regions` labels them by default, the salient
    ones are scored too.
    """

    def __init__(self, masks: Tensor, regions: Tensor | None = None) -> None:
        self.masks = as_planes(masks)
        self.regions = None if regions is None else as_planes(regions).long()

    @once
    def parts(self) -> Tensor:
        return mask_parts(self.masks)

    @once
    def surroundings(self) -> tuple[Tensor, Tensor]:
        return surroundings(self.masks)

    @once
    def region_areas(self) -> Tensor:
        """`(B, 2, regions)`: how many pixels each region has, and how many of those are object."""
        assert self.regions is not None
        # A GPU would have to be waited for, so there every label that could occur gets a place.
        most = self.regions[0].numel() // MIN_AREA
        count = 1 + (int(self.regions.amax()) if self.regions.is_cpu else most)
        planes = torch.ones_like(self.masks, dtype=torch.uint8), self.masks.byte()
        return torch.stack([region_totals(plane, self.regions, count) for plane in planes], 1)


class ObjectComparison:
    """Maps `(..., 1, H, W)` against their masks. Each method scores every image, in float64.

    There may be several maps of each mask, as in `(detectors, B, 1, H, W)`, to share the launches.
    """

    def __init__(self, maps: Tensor, truth: ObjectTruth) -> None:
        self.truth = truth
        self.levels = to_levels(as_planes(maps))

    def statistics(self) -> Statistics:
        """All that `ObjectScores` accumulates; and given regions, all that `SegmentScores` does."""
        scores, curves = self._from_histogram(self.truth.parts)
        found = dict(zip(SCORES + CURVES, scores.unbind(1) + curves.float().unbind(1), strict=True))
        found["weighted_f"] = self.weighted_f()
        statistics = {name: found[name] for name in ObjectScores._STATISTICS}
        regions = self.truth.regions
        return statistics if regions is None else statistics | self._segment_statistics(regions)

    def score(self, name: str) -> Tensor:
        """`(B,)` for one of `SCORES`, and `(B, 256)` for one of `CURVES`."""
        if name == "s_measure":
            scores, curves = self._from_histogram(self.truth.parts)
        else:
            scores, curves = self._without_quadrants
        return scores[:, SCORES.index(name)] if name in SCORES else curves[:, CURVES.index(name)]

    def weighted_f(self) -> Tensor:
        return weighted_f(self.levels, *map(self._for_each, self.truth.surroundings))

    @once
    def _without_quadrants(self) -> tuple[Tensor, Tensor]:
        return self._from_histogram(self.truth.masks.byte())

    def _from_histogram(self, parts: Tensor) -> tuple[Tensor, Tensor]:
        return histogram_scores(count_levels(self.levels, self._for_each(parts), PARTS))

    def _for_each(self, planes: Tensor) -> Tensor:
        maps, masks = self.levels.shape[0], planes.shape[0]
        return planes if maps == masks else planes.repeat(maps // masks, 1, 1)

    def _segment_statistics(self, regions: Tensor) -> Statistics:
        """Of `segment.salient_regions` of the stretched maps, which are never painted."""
        areas, pixels = self._for_each(self.truth.region_areas), self.levels.shape[1:].numel()
        totals = region_totals(self.levels, self._for_each(regions), areas.shape[2])
        # Whole numbers, so that a region at exactly twice the mean is never above it.
        low = self.levels.amin((1, 2))[:, None]
        bar = widened(totals.sum(1, keepdim=True).mul_(2).sub_(low, alpha=pixels))
        is_salient = widened(totals).mul_(pixels) > bar * areas[:, 0]
        selected, hits = widened((areas * is_salient[:, None]).sum(2)).unbind(1)
        return {
            "segment_precision": hits / selected.clamp(min=1),
            "segment_recall": hits / areas[:, 1].sum(1).clamp_(min=1),
        }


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
    """The MAE, with the gradient that it would have if maps were not rounded."""
    error = ObjectComparison(maps, ObjectTruth(masks)).score("mae")
    if not maps.requires_grad:
        return error
    maps = maps.to(torch.promote_types(maps.dtype, torch.float32))
    low, high = extremes(maps).split(1, -1)
    varies = high > low
    values = (maps - low * varies) / torch.where(varies, high - low, 1)
    unrounded = torch.where(masks, 1 - values, values).mean((1, 2))
    return error + (unrounded - unrounded.detach())
