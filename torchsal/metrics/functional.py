"""One metric of one batch. Each function returns the batch's score as a float64 scalar tensor.

Maps are `(..., 1, H, W)`, uint8 or float; masks, fixation counts and densities have their shape.
"""

from torch import Tensor

from torchsal.metrics.distributions import as_rows, correlation, divergence, similarity
from torchsal.metrics.fixations import (
    FixationComparison,
    FixationPool,
    FixationTruth,
    area_under_roc,
)
from torchsal.metrics.inputs import check_pair
from torchsal.metrics.objects import ObjectComparison, ObjectTruth, f_measure


def mae(maps: Tensor, masks: Tensor) -> Tensor:
    """Mean absolute error; lower is better."""
    return _objects(maps, masks).mae().mean()


def max_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The mean F-measure at the one threshold that is best for the whole batch."""
    return f_measure(*_objects(maps, masks).precision_recall()).mean(0).max()


def mean_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The F-measure averaged over 256 thresholds."""
    return f_measure(*_objects(maps, masks).precision_recall()).mean()


def adaptive_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The F-measure at twice each map's mean."""
    return _objects(maps, masks).adaptive_f().mean()


def weighted_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The weighted F-measure of Margolin et al."""
    return _objects(maps, masks).weighted_f().mean()


def s_measure(maps: Tensor, masks: Tensor) -> Tensor:
    """The structure measure of Fan et al."""
    return _objects(maps, masks).s_measure().mean()


def e_measure(maps: Tensor, masks: Tensor) -> Tensor:
    """The enhanced-alignment measure of Fan et al., averaged over 256 thresholds."""
    return _objects(maps, masks).e_measure().mean()


def precision_recall(maps: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Mean precision and mean recall, each `(256,)`, at the thresholds 0 to 255."""
    precision, recall = _objects(maps, masks).precision_recall()
    return precision.mean(0), recall.mean(0)


def auc(maps: Tensor, fixations: Tensor) -> Tensor:
    """The area under the ROC curve, with all pixels as negatives."""
    return _fixations(maps, fixations).auc().nanmean()


def auc_pooled(maps: Tensor, fixations: Tensor) -> Tensor:
    """The area under one ROC curve of all the batch's fixations and pixels, at 256 levels."""
    fixated, pixels = _fixations(maps, fixations).histograms()
    return area_under_roc(fixated.nansum(0), pixels.nansum(0))


def auc_judd(maps: Tensor, fixations: Tensor) -> Tensor:
    """The AUC of Judd et al., without jitter."""
    return _fixations(maps, fixations).auc_judd().nanmean()


def auc_borji(maps: Tensor, fixations: Tensor) -> Tensor:
    """The AUC of Borji et al., with seeded draws."""
    return _fixations(maps, fixations).auc_borji().nanmean()


def sauc(maps: Tensor, fixations: Tensor, pool: FixationPool | None = None) -> Tensor:
    """The shuffled AUC against the whole set's `pool`, by default this batch's fixations."""
    pool = FixationPool([fixations]) if pool is None else pool
    return _fixations(maps, fixations, pool=pool).sauc().nanmean()


def nss(maps: Tensor, fixations: Tensor) -> Tensor:
    """Normalised scanpath saliency: the standardised map's mean at the fixations."""
    return _fixations(maps, fixations).nss().nanmean()


def ig(maps: Tensor, fixations: Tensor, baseline: Tensor | None = None) -> Tensor:
    """Information gain in bits per fixation over `baseline` maps, by default uniform ones."""
    if baseline is not None:
        check_pair(maps, baseline, "baseline")
    return _fixations(maps, fixations).ig(baseline).nanmean()


def cc(maps: Tensor, density: Tensor) -> Tensor:
    """Pearson's correlation with the human density."""
    return correlation(*_densities(maps, density)).mean()


def sim(maps: Tensor, density: Tensor) -> Tensor:
    """The intersection of map and human density, both scaled to sum 1."""
    return similarity(*_densities(maps, density)).mean()


def kl(maps: Tensor, density: Tensor) -> Tensor:
    """The Kullback-Leibler divergence of the map from the human density; lower is better."""
    return divergence(*_densities(maps, density)).mean()


def _objects(maps: Tensor, masks: Tensor) -> ObjectComparison:
    check_pair(maps, masks, "masks")
    return ObjectComparison(maps, ObjectTruth(masks))


def _fixations(
    maps: Tensor, fixations: Tensor, pool: FixationPool | None = None
) -> FixationComparison:
    check_pair(maps, fixations, "fixations")
    return FixationComparison(maps, FixationTruth(fixations, pool))


def _densities(maps: Tensor, density: Tensor) -> tuple[Tensor, Tensor]:
    check_pair(maps, density, "density")
    return as_rows(maps), as_rows(density)
