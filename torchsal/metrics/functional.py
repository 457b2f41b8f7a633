"""One metric of one batch. Each function returns the batch's score as a float64 scalar tensor.

Maps are `(..., 1, H, W)`, uint8 or float; masks, fixation counts and densities have their shape.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchsal.metrics.distributions import correlation, divergence, similarity
from torchsal.metrics.fixations import (
    FixationComparison,
    FixationPool,
    FixationTruth,
    area_under_roc,
)
from torchsal.metrics.inputs import as_rows, check_pair, chunkwise
from torchsal.metrics.labels import Survey
from torchsal.metrics.objects import ObjectComparison, ObjectTruth, f_measure


def mae(maps: Tensor, masks: Tensor) -> Tensor:
    """Mean absolute error; lower is better."""
    return _objects(ObjectComparison.mae, maps, masks).mean()


def max_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The mean F-measure at the one threshold that is best for the whole batch."""
    return f_measure(*_curves(maps, masks)).mean(0).max()


def mean_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The F-measure averaged over 256 thresholds."""
    return f_measure(*_curves(maps, masks)).mean()


def adaptive_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The F-measure at twice each map's mean."""
    return _objects(ObjectComparison.adaptive_f, maps, masks).mean()


def weighted_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The weighted F-measure of Margolin et al."""
    return _objects(ObjectComparison.weighted_f, maps, masks).mean()


def s_measure(maps: Tensor, masks: Tensor) -> Tensor:
    """The structure measure of Fan et al."""
    return _objects(ObjectComparison.s_measure, maps, masks).mean()


def e_measure(maps: Tensor, masks: Tensor) -> Tensor:
    """The enhanced-alignment measure of Fan et al., averaged over 256 thresholds."""
    return _objects(ObjectComparison.e_measure, maps, masks).mean()


def precision_recall(maps: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Mean precision and mean recall, each `(256,)`, at the thresholds 0 to 255."""
    precision, recall = _curves(maps, masks)
    return precision.mean(0), recall.mean(0)


def auc(maps: Tensor, fixations: Tensor) -> Tensor:
    """The area under the ROC curve, with all pixels as negatives."""
    return _fixations(FixationComparison.auc, maps, fixations).nanmean()


def auc_pooled(maps: Tensor, fixations: Tensor) -> Tensor:
    """The area under one ROC curve of all the batch's fixations and pixels, at 256 levels."""
    histograms = _fixations(lambda each: torch.stack(each.histograms(), 1), maps, fixations)
    return area_under_roc(*histograms.nansum(0))


def auc_judd(maps: Tensor, fixations: Tensor) -> Tensor:
    """The AUC of Judd et al., without jitter."""
    return _fixations(FixationComparison.auc_judd, maps, fixations).nanmean()


def auc_borji(maps: Tensor, fixations: Tensor) -> Tensor:
    """The AUC of Borji et al., with seeded draws."""
    return _fixations(FixationComparison.auc_borji, maps, fixations).nanmean()


def sauc(maps: Tensor, fixations: Tensor, pool: FixationPool | None = None) -> Tensor:
    """The shuffled AUC against the whole set's `pool`, by default this batch's fixations."""
    pool = FixationPool([fixations]) if pool is None else pool
    return _fixations(FixationComparison.sauc, maps, fixations, pool=pool).nanmean()


def nss(maps: Tensor, fixations: Tensor) -> Tensor:
    """Normalised scanpath saliency: the standardised map's mean at the fixations."""
    return _fixations(FixationComparison.nss, maps, fixations).nanmean()


def ig(maps: Tensor, fixations: Tensor, baseline: Tensor | None = None) -> Tensor:
    """Information gain in bits per fixation over `baseline` maps, by default uniform ones."""
    gain = _fixations(FixationComparison.ig, maps, fixations)
    if baseline is not None:
        check_pair(maps, baseline, "baseline")
        gain -= _fixations(FixationComparison.ig, baseline, fixations)
    return gain.nanmean()


def cc(maps: Tensor, density: Tensor) -> Tensor:
    """Pearson's correlation with the human density."""
    return _densities(correlation, maps, density).mean()


def sim(maps: Tensor, density: Tensor) -> Tensor:
    """The intersection of map and human density, both scaled to sum 1."""
    return _densities(similarity, maps, density).mean()


def kl(maps: Tensor, density: Tensor) -> Tensor:
    """The Kullback-Leibler divergence of the map from the human density; lower is better."""
    return _densities(divergence, maps, density).mean()


def _objects(metric: Callable[[ObjectComparison], Tensor], maps: Tensor, masks: Tensor) -> Tensor:
    def score(maps: Tensor, masks: Tensor) -> Tensor:
        return metric(ObjectComparison(maps, ObjectTruth(masks)))

    check_pair(maps, masks, "masks")
    return chunkwise(score, maps, Survey().read(masks))


def _curves(maps: Tensor, masks: Tensor) -> tuple[Tensor, ...]:
    return _objects(lambda each: torch.stack(each.precision_recall(), 1), maps, masks).unbind(1)


def _fixations(
    metric: Callable[[FixationComparison], Tensor],
    maps: Tensor,
    fixations: Tensor,
    pool: FixationPool | None = None,
) -> Tensor:
    def score(maps: Tensor, fixations: Tensor) -> Tensor:
        return metric(FixationComparison(maps, FixationTruth(fixations, pool)))

    check_pair(maps, fixations, "fixations")
    return chunkwise(score, maps, fixations)


def _densities(metric: Callable[[Tensor, Tensor], Tensor], maps: Tensor, density: Tensor) -> Tensor:
    check_pair(maps, density, "density")
    return chunkwise(lambda *pair: metric(*map(as_rows, pair)), maps, density)
