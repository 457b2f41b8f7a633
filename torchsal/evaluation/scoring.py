"""The statistics of a batch, for several methods at once."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from torchsal.batching import Shape
from torchsal.evaluation.experiment import Experiment, Sample
from torchsal.metrics import FixationPool
from torchsal.metrics.fixations import FixationComparison, FixationTruth
from torchsal.metrics.inputs import to_levels
from torchsal.metrics.objects import ObjectComparison, ObjectTruth
from torchsal.metrics.scores import Statistics
from torchsal.segment import mean_shift_regions

_MOST_PIXELS = 2**25  # of the maps that a GPU scores together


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
    """By label, on the CPU. The truth is prepared once, and the device waited for once."""
    groups = [list(group) for _, group in groupby(batch, shape_of)]
    images = list(map(experiment.pixels, groups))
    truths = [_truth(experiment, *x, pool, segment) for x in zip(groups, images, strict=True)]
    together = 1 if pool is not None else _sharing_launches(experiment.device, batch)
    parts, owners = [], []
    for start in range(0, len(labels), together):
        some = labels[start : start + together]
        maps = [experiment.all_maps(label, groups, images) for label in some]
        for group, truth, *alike in zip(groups, truths, *maps, strict=True):
            parts.append(_statistics(alike, truth))
            owners += [label for label in some for _ in group]
    joined = {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}
    rows = {x: torch.tensor([n for n, owner in enumerate(owners) if owner == x]) for x in labels}
    return {x: {name: values[rows[x]] for name, values in joined.items()} for x in labels}


def _sharing_launches(device: torch.device, batch: Sequence[Sample]) -> int:
    """How many methods are scored at once. On the CPU, one's maps stay in the cache."""
    pixels = sum(shape_of(sample)[-2] * shape_of(sample)[-1] for sample in batch)
    return 1 if device.type == "cpu" else max(1, _MOST_PIXELS // pixels)


def _truth(
    experiment: Experiment,
    group: Sequence[Sample],
    images: Tensor,
    pool: FixationPool | None,
    segment: bool,
) -> ObjectTruth | FixationTruth:
    truths: list[Any] = [sample.truth for sample in group]
    if pool is not None:
        fixations, density = map(experiment.upload, zip(*truths, strict=True))
        return FixationTruth(fixations, pool, density)
    found = [sample.regions for sample in group if sample.regions is not None]
    if len(found) == len(group):
        return ObjectTruth(experiment.upload(truths), experiment.upload(found))
    return ObjectTruth(experiment.upload(truths), mean_shift_regions(images) if segment else None)


def _statistics(maps: list[Tensor], truth: ObjectTruth | FixationTruth) -> Statistics:
    """Of each method's maps of one size, method after method."""
    if isinstance(truth, FixationTruth):
        return FixationComparison(maps[0], truth).statistics()
    if len({x.dtype for x in maps}) > 1:
        maps = list(map(to_levels, maps))
    return ObjectComparison(torch.stack(maps) if len(maps) > 1 else maps[0], truth).statistics()
