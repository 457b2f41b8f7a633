"""Metrics of a map's values at fixations, as pysaliency defines them. Ties in any AUC count half.

Maps are float `(B, pixels)` rows, and *places* are rows of indices into them, padded with -1.
Scalings are those of `ops.distributions`. An image without fixations scores NaN.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.scoring import BORJI_STEPS, EPS, LEVELS
from torchsal.ops.dispatch import fused
from torchsal.ops.distributions import scaled
from torchsal.ops.levels import at_least
from torchsal.ops.maps import histograms, widened


@fused(cpu="fixations:fixated_places", doubles=True)
def fixated_places(counts: Tensor) -> Tensor:
    """The rising places of `(B, pixels)` counts, each repeated as often as it was counted."""
    points = counts.nonzero()
    repeats = widened(counts[points.unbind(1)])
    if ((repeats != repeats.round()) | (repeats < 0)).any():
        raise ValueError("fixations must hold whole counts per pixel; is this the density?")
    image, pixel = points.repeat_interleave(repeats.long(), dim=0).unbind(1)
    per_image = histograms(image[None], len(counts))[0]
    valid = torch.arange(max([1, *per_image.tolist()]), device=counts.device) < per_image[:, None]
    return torch.full_like(valid, -1, dtype=torch.int64).masked_scatter_(valid, pixel)


@fused(cpu="fixations:rescaled_places")
def rescaled_places(
    points: Tensor, sizes: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """Where `(N, 2)` rows and columns, on images of `sizes`, fall on one of this size: places, no
    more than it has pixels, and how often each is hit."""
    scales = sizes.new_tensor([height, width]) / widened(sizes)
    rows, columns = scales.mul_(points).long().unbind(1)
    places = rows * width + columns
    if len(places) < height * width:
        return places, torch.ones_like(places)
    return torch.arange(height * width, device=points.device), histograms(places, height * width)


@fused(cpu="fixations:fixated_mean", doubles=True)
def fixated_mean(rows: Tensor, places: Tensor, scaling: Tensor, as_gain: bool) -> Tensor:
    """`(B,)`: the scaled map's mean at the places; or the bits that it gains on a uniform one."""
    values = scaled(_at(rows, places), scaling)
    return _mean((values + EPS).log2() + math.log2(rows.shape[1]) if as_gain else values, places)


@fused(cpu="fixations:pixel_aucs", doubles=True)
def pixel_aucs(rows: Tensor, places: Tensor) -> Tensor:
    """`(B, 2)`: the AUC with every pixel as a negative; and Judd's, where the unfixated pixels
    are, and only the fixated values are thresholds."""
    valid, fixated, thresholds = places >= 0, _at(rows, places), _thresholds(rows, places)
    below, up_to = _ranks(rows, thresholds)
    distinct = valid & (places.diff(prepend=places[:, :1] - 1) != 0)
    fixated_below, _ = _ranks(fixated.masked_fill(~distinct, math.inf), thresholds)
    rejected = (below - fixated_below) / (rows.shape[1] - distinct.sum(1, keepdim=True))
    missed = _ranks(thresholds, thresholds)[0] / valid.sum(1, keepdim=True)
    # The ROC curve with both axes reversed. The padding repeats its last point.
    rejected, missed = (
        pad(pad(torch.where(valid, rate, 1), (1, 0), value=0), (0, 1), value=1)
        for rate in (rejected, missed)
    )
    judd = torch.where(valid[:, 0], torch.trapezoid(1 - missed, rejected), math.nan)
    return torch.stack([_mean(below + up_to, places) / (2 * rows.shape[1]), judd], 1)


@fused(cpu="fixations:shuffled_auc", doubles=True)
def shuffled_auc(rows: Tensor, places: Tensor, pool: Tensor, repeats: Tensor) -> Tensor:
    """`(B,)`, against a whole set's fixations less the image's own: `(N,)` indices and counts."""
    below, up_to = _ranks(rows[:, pool], _thresholds(rows, places), repeats)
    count = (places >= 0).sum(1)
    # Against its own fixations, which the pool includes, an image wins exactly half the time.
    wins, others = (_mean(below + up_to, places) - count) / 2, repeats.sum() - count
    return torch.where(others > 0, wins / others, math.nan)


@fused(cpu="fixations:borji_auc", doubles=True)
def borji_auc(rows: Tensor, places: Tensor, drawn: Tensor, stretch: Tensor) -> Tensor:
    """`(B,)`, against the `drawn` places, with thresholds a tenth apart.

    The area is linear in the negatives, so all draws share one histogram.
    """
    positives, negatives = (
        _count_valid(scaled(_at(rows, x), stretch) * BORJI_STEPS, x, BORJI_STEPS + 1)
        for x in (places, drawn)
    )
    return area_under_roc(widened(positives), widened(negatives))


@fused(cpu="fixations:level_counts", doubles=True)
def level_counts(rows: Tensor, places: Tensor, stretch: Tensor) -> Tensor:
    """float32 `(B, 2, 256)`: how many fixations, and pixels, each of the map's levels holds."""
    levels = scaled(rows, stretch).mul_(255).round_().long()
    counts = _count_valid(_at(levels, places), places, LEVELS), histograms(levels, LEVELS)
    return torch.stack(counts, 1).float().masked_fill_(places[:, :1, None] < 0, math.nan)


def area_under_roc(positives: Tensor, negatives: Tensor) -> Tensor:
    """The AUC of two histograms over the same rising bins."""
    return torch.trapezoid(rates(positives), rates(negatives))


def rates(histogram: Tensor) -> Tensor:
    """The share at or above each threshold, from beyond the highest bin down to the lowest."""
    counts = at_least(pad(histogram, (0, 1))).flip(-1)
    return counts / counts[..., -1:]


def _at(rows: Tensor, places: Tensor) -> Tensor:
    return rows.gather(1, places.clamp(min=0))


def _mean(values: Tensor, places: Tensor) -> Tensor:
    return torch.where(places >= 0, values, 0).sum(1) / (places >= 0).sum(1)


def _count_valid(values: Tensor, places: Tensor, bins: int) -> Tensor:
    """`histograms`, passing over the padding."""
    return histograms(values.long().masked_fill(places < 0, bins), bins + 1)[:, :bins]


def _thresholds(rows: Tensor, places: Tensor) -> Tensor:
    """The fixated values in rising order. The padding still comes last."""
    return _at(rows, places).masked_fill(places < 0, math.inf).sort(1).values


def _ranks(values: Tensor, thresholds: Tensor, repeats: Tensor | None = None) -> tuple[Tensor, ...]:
    """How many of `(B, N)` values lie below, and at or below, each threshold.

    The values are binned between the few thresholds, which is cheaper than sorting them.
    """
    just_above = thresholds.nextafter(thresholds.new_full((), math.inf))
    edges, order = torch.cat([thresholds, just_above], 1).sort(1)
    bins = torch.searchsorted(edges, values.contiguous(), right=True)
    below = widened(histograms(bins, edges.shape[1] + 1, repeats).cumsum(1)[:, :-1])
    return below.gather(1, order.argsort(1)).chunk(2, dim=1)
