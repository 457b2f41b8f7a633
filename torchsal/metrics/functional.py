"""One metric of one batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchsal.metrics import densities
from torchsal.metrics.densities import Scaled
from torchsal.metrics.fixations import FixationComparison, FixationPool, FixationTruth
from torchsal.metrics.inputs import check_pair, chunkwise
from torchsal.metrics.labels import Survey
from torchsal.metrics.objects import ObjectComparison, ObjectTruth, absolute_error
from torchsal.ops.fixations import area_under_roc
from torchsal.ops.maps import widened


def mae(maps: Tensor, masks: Tensor) -> Tensor:
    """Mean absolute error; lower is better.

    It serves as a loss: gradients pass through the stretch, and straight through the rounding.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(mae(maps, masks)), 2)
        0.3
    """
    check_pair(maps, masks, "masks")
    return chunkwise(absolute_error, maps, Survey().read(masks), gradients=True).mean()


def max_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The mean F-measure at the one threshold that is best for the whole batch.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(max_f(maps, masks)), 2)
        1.0
    """
    return _objects("f", maps, masks).mean(0).max()


def mean_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The F-measure averaged over 256 thresholds.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(mean_f(maps, masks)), 2)
        0.83
    """
    return _objects("f", maps, masks).mean()


def adaptive_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The F-measure at twice each map's mean.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(adaptive_f(maps, masks)), 2)
        0.68
    """
    return _objects("adaptive_f", maps, masks).mean()


def weighted_f(maps: Tensor, masks: Tensor) -> Tensor:
    """The weighted F-measure of Margolin et al.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(weighted_f(maps, masks)), 2)
        0.98
    """
    return _compare(ObjectComparison.weighted_f, maps, masks).mean()


def s_measure(maps: Tensor, masks: Tensor) -> Tensor:
    """The structure measure of Fan et al.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(s_measure(maps, masks)), 2)
        0.67
    """
    return _objects("s_measure", maps, masks).mean()


def e_measure(maps: Tensor, masks: Tensor) -> Tensor:
    """The enhanced-alignment measure of Fan et al., averaged over 256 thresholds.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(e_measure(maps, masks)), 2)
        0.78
    """
    return _objects("e_measure", maps, masks).mean()


def iou(maps: Tensor, masks: Tensor) -> Tensor:
    """The mean intersection over union of `maps > 0.5` and the masks. Empty masks are skipped.

    Args:
        maps: `(..., 1, H, W)`, uint8, bool or float. Like all maps, they are stretched first.
        masks: Of that shape: bool, graded or labels.

    Returns:
        The batch's score in [0, 1], as a float64 scalar; NaN if every mask is empty.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> round(float(iou(maps, masks)), 2)
        0.67
    """
    return _objects("iou", maps, masks).nanmean()


def precision_recall(maps: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Mean precision and mean recall, each `(256,)`, at the thresholds 0 to 255.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        masks: Of that shape: bool, graded or labels.

    Returns:
        Two float64 curves in [0, 1].

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, masks = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 1, 1]]])
        >>> [round(float(curve[128]), 2) for curve in precision_recall(maps, masks)]
        [1.0, 0.67]
    """

    def curves(each: ObjectComparison) -> Tensor:
        return torch.stack([each.score("precision"), each.score("recall")], 1)

    precision, recall = _compare(curves, maps, masks).mean(0)
    return precision, recall


def auc(maps: Tensor, fixations: Tensor) -> Tensor:
    """The area under the ROC curve, with all pixels as negatives.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> round(float(auc(maps, fixations)), 2)
        0.71
    """
    return _fixations(FixationComparison.pixel_aucs, maps, fixations)[:, 0].nanmean()


def auc_pooled(maps: Tensor, fixations: Tensor) -> Tensor:
    """The area under one ROC curve of all the batch's fixations and pixels, at 256 levels.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> round(float(auc_pooled(maps, fixations)), 2)
        0.71
    """
    histograms = widened(_fixations(FixationComparison.level_counts, maps, fixations))
    return area_under_roc(*histograms.nansum(0))


def auc_judd(maps: Tensor, fixations: Tensor) -> Tensor:
    """The AUC of Judd et al., without jitter.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> round(float(auc_judd(maps, fixations)), 2)
        0.92
    """
    return _fixations(FixationComparison.pixel_aucs, maps, fixations)[:, 1].nanmean()


def auc_borji(maps: Tensor, fixations: Tensor) -> Tensor:
    """The AUC of Borji et al., with seeded draws.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> round(float(auc_borji(maps, fixations)), 2)
        0.7
    """
    return _fixations(FixationComparison.auc_borji, maps, fixations).nanmean()


def sauc(maps: Tensor, fixations: Tensor, pool: FixationPool | None = None) -> Tensor:
    """The shuffled AUC against the whole set's `pool`, by default this batch's fixations.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.
        pool: It has to include these fixations.

    Returns:
        The batch's score in [0, 1], as a float64 scalar; NaN if no other image has fixations.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> pool = FixationPool([fixations, fixations.flip(-1)])
        >>> round(float(sauc(maps, fixations, pool)), 2)
        0.89
    """
    pool = FixationPool([fixations]) if pool is None else pool
    return _fixations(FixationComparison.sauc, maps, fixations, pool=pool).nanmean()


def nss(maps: Tensor, fixations: Tensor) -> Tensor:
    """Normalised scanpath saliency: the standardised map's mean at the fixations.

    Its negative serves as a loss. An image without fixations is skipped, and gets no gradient.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.

    Returns:
        The batch's score in standard deviations, as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> round(float(nss(maps, fixations)), 2)
        0.74
    """
    return _fixations(FixationComparison.nss, maps, fixations, gradients=True).nanmean()


def ig(maps: Tensor, fixations: Tensor, baseline: Tensor | None = None) -> Tensor:
    """Information gain in bits per fixation over `baseline` maps, by default uniform ones.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        fixations: Of that shape: how many fell on each pixel.
        baseline: Maps of that shape.

    Returns:
        The batch's score in bits, as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> maps, fixations = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 1, 0, 2]]])
        >>> round(float(ig(maps, fixations)), 2)
        0.38
    """
    gain = _fixations(FixationComparison.ig, maps, fixations)
    if baseline is not None:
        check_pair(maps, baseline, "baseline")
        gain -= _fixations(FixationComparison.ig, baseline, fixations)
    return gain.nanmean()


def cc(maps: Tensor, density: Tensor) -> Tensor:
    """Pearson's correlation with the human density. Its negative serves as a loss.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        density: Of that shape: the blurred fixations, at any scale.

    Returns:
        The batch's score in [-1, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, density = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 0.1, 0.1, 0.8]]])
        >>> round(float(cc(maps, density)), 2)
        0.87
    """
    return _densities(densities.cc, maps, density).mean()


def sim(maps: Tensor, density: Tensor) -> Tensor:
    """The intersection of map and human density, both scaled to sum 1.

    Its negative serves as a loss.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        density: Of that shape: the blurred fixations, at any scale.

    Returns:
        The batch's score in [0, 1], as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, density = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 0.1, 0.1, 0.8]]])
        >>> round(float(sim(maps, density)), 2)
        0.76
    """
    return _densities(densities.sim, maps, density).mean()


def kl(maps: Tensor, density: Tensor) -> Tensor:
    """The Kullback-Leibler divergence of the map from the human density; lower is better.

    It serves as a loss. A pixel of 0 gets the gradient of one at a hundredth of the map's mean.

    Args:
        maps: `(..., 1, H, W)`, uint8 or float at any scale.
        density: Of that shape: the blurred fixations, at any scale.

    Returns:
        The batch's score in nats, as a float64 scalar.

    Raises:
        ValueError: The shapes or devices differ, or a value is not finite.

    Example:
        >>> maps, density = torch.tensor([[[0, 0.2, 0.6, 1]]]), torch.tensor([[[0, 0.1, 0.1, 0.8]]])
        >>> round(float(kl(maps, density)), 2)
        0.16
    """
    return _densities(densities.kl, maps, density).mean()


def _compare(metric: Callable[[ObjectComparison], Tensor], maps: Tensor, masks: Tensor) -> Tensor:
    def score(maps: Tensor, masks: Tensor) -> Tensor:
        return metric(ObjectComparison(maps, ObjectTruth(masks)))

    check_pair(maps, masks, "masks")
    return chunkwise(score, maps, Survey().read(masks))


def _objects(name: str, maps: Tensor, masks: Tensor) -> Tensor:
    return _compare(lambda each: each.score(name), maps, masks)


def _fixations(
    metric: Callable[[FixationComparison], Tensor],
    maps: Tensor,
    fixations: Tensor,
    pool: FixationPool | None = None,
    gradients: bool = False,
) -> Tensor:
    def score(maps: Tensor, fixations: Tensor) -> Tensor:
        return metric(FixationComparison(maps, FixationTruth(fixations, pool)))

    check_pair(maps, fixations, "fixations")
    return chunkwise(score, maps, fixations, gradients=gradients)


def _densities(metric: Callable[[Scaled, Scaled], Tensor], maps: Tensor, density: Tensor) -> Tensor:
    check_pair(maps, density, "density")
    return chunkwise(lambda *pair: metric(*map(Scaled, pair)), maps, density, gradients=True)
