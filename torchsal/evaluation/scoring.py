"""The statistics of a batch, for several methods at once."""

from collections.abc import Iterable, Sequence
from itertools import count, groupby
from typing import Any

import torch
from torch import Tensor

from torchsal.batching import Shape
from torchsal.evaluation.experiment import Experiment, Sample
from torchsal.metrics import FixationPool
from torchsal.metrics.fixations import FixationComparison, FixationTruth
from torchsal.metrics.masks import mask_statistics
from torchsal.metrics.objects import ObjectComparison, ObjectTruth
from torchsal.metrics.scores import Statistics
from torchsal.ops.maps import stretch
from torchsal.segment import mean_shift_regions, salient_regions


def shape_of(sample: Sample) -> Shape:
    return sample.image.shape


@torch.no_grad()
def score_batch(
    experiment: Experiment,
    labels: Sequence[str],
    batch: Sequence[Sample],
    pool: FixationPool | None,
    segment: bool,
) -> dict[str, Statistics]:
    """By label, on the CPU. What depends on the truth alone is computed once."""
    groups = [list(group) for _, group in groupby(batch, shape_of)]
    images = list(map(experiment.pixels, groups))

    def stacked(tensors: Iterable[Any]) -> Tensor:
        return experiment.upload(list(tensors))

    def comparer(group: list[Sample], pixels: Tensor) -> Any:
        if pool is not None:
            fixations, density = (stacked(s.truth[part] for s in group) for part in (0, 1))
            gaze = FixationTruth(fixations, pool)
            return lambda maps: FixationComparison(maps, gaze).statistics(density)
        masks = stacked(sample.truth for sample in group)
        truth, regions = ObjectTruth(masks), None
        if all(sample.regions is not None for sample in group):
            regions = stacked(sample.regions for sample in group)[:, None]
        elif segment:
            regions = mean_shift_regions(pixels)

        def against_masks(maps: Tensor) -> Statistics:
            comparison = ObjectComparison(maps, truth)
            if regions is None:
                return comparison.statistics()
            saliency = stretch(comparison.levels[:, None].float())
            return comparison.statistics() | mask_statistics(
                salient_regions(saliency, regions), masks
            )

        return against_masks

    comparers = list(map(comparer, groups, images))
    parts = [
        compare(maps)
        for label in labels
        for compare, maps in zip(comparers, experiment.all_maps(label, groups, images), strict=True)
    ]
    joined = {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}
    return {
        label: {name: values[start : start + len(batch)] for name, values in joined.items()}
        for label, start in zip(labels, count(0, len(batch)), strict=False)
    }
