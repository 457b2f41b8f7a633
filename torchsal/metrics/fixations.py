"""Fixation metrics, with the conventions of pysaliency. Ties in any AUC count half."""

import math
from collections.abc import Iterable
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.scoring import EPS, LEVELS
from torchsal.metrics.distributions import (
    correlation,
    divergence,
    normalizer,
    similarity,
    standardizer,
)
from torchsal.metrics.inputs import as_planes, as_rows, check_pair, in_chunks
from torchsal.metrics.scores import Scores, Statistics
from torchsal.ops.levels import at_least
from torchsal.ops.maps import histograms, stretch, to_bytes, widened

BORJI_SPLITS = 100
BORJI_STEPS = 10


class FixationPool:
    """All fixations of a set, from its `(..., 1, H, W)` count maps: the shuffled AUC's negatives.

    The pool must include the images being scored. Each image's own fixations are discounted.

    Raises:
        TypeError: An item is not such a tensor.
        ValueError: A value is no whole count.

    Example:
        >>> len(FixationPool([torch.tensor([[[0, 2]]]), torch.tensor([[[1, 0, 0]]])]).points)
        3
    """

    def __init__(self, fixations: Iterable[Tensor]) -> None:
        rows = [torch.empty(0, 4, dtype=torch.int64)]
        for counts in fixations:
            if not isinstance(counts, Tensor) or counts.ndim < 2:
                raise TypeError("a pool is made of (..., 1, H, W) tensors of fixation counts")
            points = _fixated(as_planes(counts))[:, 1:].cpu()
            size = points.new_tensor(counts.shape[-2:]).expand_as(points)
            rows.append(torch.cat([points, size], dim=1))
        self.points, self.sizes = torch.cat(rows).double().split(2, dim=1)

    def pixels(self, height: int, width: int) -> Tensor:
        """The flat index of every fixation, rescaled to an image of this size."""
        scale = self.sizes.new_tensor([height, width]) / self.sizes
        rows, columns = (self.points * scale).long().unbind(1)
        return rows * width + columns


class FixationTruth:
    """Fixation counts `(..., 1, H, W)` as rows of pixel indices, shared between methods."""

    def __init__(
        self, fixations: Tensor, pool: FixationPool | None = None, density: Tensor | None = None
    ) -> None:
        self.density = density
        counts = as_planes(fixations).flatten(1)
        image, pixel = _fixated(counts).unbind(1)
        per_image = histograms(image[None], len(counts))[0]
        # Rows are padded to a common length; `valid` marks the real fixations.
        slots = torch.arange(max([1, *per_image.tolist()]), device=counts.device)
        self.valid = slots < per_image[:, None]
        self.pixels = torch.zeros_like(self.valid, dtype=torch.int64)
        self.pixels.masked_scatter_(self.valid, pixel)
        self.count, self.area = widened(per_image), counts.shape[1]
        pooled = pool.pixels(*fixations.shape[-2:]) if pool else pixel[:0]
        self.pool = pooled.to(counts.device)

    def mean(self, values: Tensor) -> Tensor:
        """Average `(B, fixations)` over each image's fixations."""
        return torch.where(self.valid, values, 0).sum(1) / self.count

    @cached_property
    def distinct(self) -> Tensor:
        """`valid`, less the repeated fixations on a pixel."""
        return self.valid & (self.pixels.diff(prepend=self.pixels[:, :1] - 1) != 0)

    @cached_property
    def drawn(self) -> Tensor:
        """`BORJI_SPLITS` random pixels for each fixation, padded with -1.

        An image's own fixations seed its draws, so they do not depend on batch, shard or device.
        """
        drawn = torch.full(
            (len(self.pixels), BORJI_SPLITS * self.pixels.shape[1]), -1, device="cpu"
        )
        seeds, counts = torch.stack([self.pixels.sum(1), self.count.long()]).tolist()
        for row, seed, count in zip(drawn, seeds, counts, strict=True):
            generator = torch.Generator().manual_seed(seed)
            row[: BORJI_SPLITS * count].random_(self.area, generator=generator)
        return drawn.to(self.pixels.device)


class FixationComparison:
    """Maps `(..., 1, H, W)` against their fixations. Each method scores every image, in float64."""

    def __init__(self, maps: Tensor, truth: FixationTruth) -> None:
        self.truth = truth
        self.maps = as_rows(maps)
        self.fixated = self.maps.gather(1, truth.pixels)

    @cached_property
    def thresholds(self) -> Tensor:
        """The fixated values in rising order. The padding comes last, so `valid` still applies."""
        return self.fixated.masked_fill(~self.truth.valid, math.inf).sort(1).values

    @torch.no_grad()
    def statistics(self, density: Tensor | None = None) -> Statistics:
        """All that `FixationScores` accumulates; NaN for an image without fixations."""
        density = self.truth.density if density is None else density
        assert density is not None
        human, unfixated = as_rows(density), self.truth.count == 0
        fixated_levels, pixel_levels = self.level_counts()
        return {
            "auc": self.auc(),
            "auc_judd": self.auc_judd(),
            "auc_borji": self.auc_borji(),
            "sauc": self.sauc(),
            "nss": self.nss(),
            "cc": correlation(self.maps, human).masked_fill(unfixated, math.nan),
            "sim": similarity(self.maps, human).masked_fill(unfixated, math.nan),
            "kl": divergence(self.maps, human).masked_fill(unfixated, math.nan),
            "ig": self.ig(),
            "fixated_levels": fixated_levels,
            "pixel_levels": pixel_levels,
        }

    def level_counts(self) -> tuple[Tensor, Tensor]:
        """How many fixations, and how many pixels, each of the stretched map's levels holds."""
        levels = to_bytes(stretch(self.maps[:, None]))[:, 0]
        fixated = _count_valid(levels.gather(1, self.truth.pixels), self.truth.valid, LEVELS)
        counted = widened(torch.where(self.truth.count[:, None] > 0, 1.0, math.nan))
        return fixated * counted, histograms(levels, LEVELS) * counted

    def auc(self) -> Tensor:
        """Every pixel is a negative."""
        below, up_to = self._pixel_ranks
        return self.truth.mean(below + up_to) / (2 * self.maps.shape[1])

    def auc_judd(self) -> Tensor:
        """Unfixated pixels are the negatives, and only the fixated values are thresholds."""
        truth = self.truth
        fixated_below, _ = self._ranks(self.fixated.masked_fill(~truth.distinct, math.inf))
        negatives = self.maps.shape[1] - truth.distinct.sum(1, keepdim=True)
        rejected = (self._pixel_ranks[0] - fixated_below) / negatives
        missed = self._ranks(self.thresholds)[0] / truth.count[:, None]
        # The ROC curve with both axes reversed. The padding repeats its last point.
        rejected, missed = (
            pad(pad(torch.where(truth.valid, rate, 1), (1, 0), value=0), (0, 1), value=1)
            for rate in (rejected, missed)
        )
        return torch.where(truth.count > 0, torch.trapezoid(1 - missed, rejected), math.nan)

    def auc_borji(self) -> Tensor:
        """100 draws of as many pixels as there are fixations, with thresholds a tenth apart.

        The area is linear in the negatives, so all draws share one histogram.
        """
        low, high = self.maps.amin(1, keepdim=True), self.maps.amax(1, keepdim=True)

        def histogram(values: Tensor, valid: Tensor) -> Tensor:
            steps = ((values - low) / (high - low) * BORJI_STEPS).nan_to_num(0)
            return widened(_count_valid(steps, valid, BORJI_STEPS + 1))

        drawn = self.truth.drawn
        return area_under_roc(
            histogram(self.fixated, self.truth.valid),
            histogram(self.maps.gather(1, drawn.clamp(min=0)), drawn >= 0),
        )

    def sauc(self) -> Tensor:
        """The fixations of all other images are the negatives."""
        below, up_to = self._ranks(self.maps[:, self.truth.pool])
        # Against its own fixations, which the pool includes, an image wins exactly half the time.
        wins = (self.truth.mean(below + up_to) - self.truth.count) / 2
        others = len(self.truth.pool) - self.truth.count
        return torch.where(others > 0, wins / others, math.nan)

    def nss(self) -> Tensor:
        return self.truth.mean(standardizer(self.maps)(self.fixated))

    def ig(self) -> Tensor:
        """Bits per fixation gained over the uniform distribution."""
        likelihoods = normalizer(self.maps)(self.fixated)
        return self.truth.mean((likelihoods + EPS).log2()) + math.log2(self.truth.area)

    def _ranks(self, values: Tensor) -> tuple[Tensor, ...]:
        """How many of `(B, N)` values lie below, and at or below, each threshold.

        The values are binned between the few thresholds, which is cheaper than sorting them.
        """
        just_above = self.thresholds.nextafter(self.thresholds.new_full((), math.inf))
        edges, order = torch.cat([self.thresholds, just_above], 1).sort(1)
        bins = torch.searchsorted(edges, values, right=True)
        below = widened(histograms(bins, edges.shape[1] + 1).cumsum(1)[:, :-1])
        return below.gather(1, order.argsort(1)).chunk(2, dim=1)

    @cached_property
    def _pixel_ranks(self) -> tuple[Tensor, ...]:
        return self._ranks(self.maps)


class FixationScores(Scores):
    """All fixation metrics, and the ROC curve, over any number of batches.

    An image without fixations is left out of the means and counted in `skipped()`.

    Args:
        pool: The whole set's fixations. Without it there is no `sauc`.

    Raises:
        ValueError: In `update`: the shapes or devices differ, or a value is NaN or no whole count.

    Example:
        >>> fixations = torch.eye(8).view(8, 1, 2, 4)
        >>> scores = FixationScores(FixationPool(fixations))
        >>> scores.update(fixations, fixations, density=fixations)
        >>> scores.compute()["sauc"]
        1.0
    """

    _STATISTICS = (
        *("auc", "auc_judd", "auc_borji", "sauc", "nss", "cc", "sim", "kl", "ig"),
        *("fixated_levels", "pixel_levels"),
    )

    def __init__(self, pool: FixationPool | None = None) -> None:
        super().__init__()
        self.pool = pool

    def update(self, maps: Tensor, fixations: Tensor, density: Tensor) -> None:
        """Score `maps` against fixation counts and the human density, all `(..., 1, H, W)`."""
        check_pair(maps, fixations, "fixations")
        check_pair(maps, density, "density")
        for some_maps, some_fixations, some_density in in_chunks(maps, fixations, density):
            truth = FixationTruth(some_fixations, self.pool)
            self.add(FixationComparison(some_maps, truth).statistics(some_density))

    def roc(self) -> tuple[Tensor, Tensor]:
        """False and true positive rates of the pooled set, from (0, 0) to (1, 1)."""
        means = self._means()
        return _rates(means["pixel_levels"]), _rates(means["fixated_levels"])

    def _summarize(self, means: Statistics) -> Statistics:
        scores = dict(means)
        pooled = area_under_roc(scores.pop("fixated_levels"), scores.pop("pixel_levels"))
        return {"auc": scores.pop("auc"), "auc_pooled": pooled, **scores}


def area_under_roc(positives: Tensor, negatives: Tensor) -> Tensor:
    """The AUC of two histograms over the same rising bins."""
    return torch.trapezoid(_rates(positives), _rates(negatives))


def _rates(histogram: Tensor) -> Tensor:
    """The share at or above each threshold, from beyond the highest bin down to the lowest."""
    counts = at_least(pad(histogram, (0, 1))).flip(-1)
    return counts / counts[..., -1:]


def _fixated(counts: Tensor) -> Tensor:
    """The coordinates of each fixation in order, repeated as often as it was counted."""
    points = counts.nonzero()
    repeats = widened(counts[points.unbind(1)])
    if ((repeats != repeats.round()) | (repeats < 0)).any():
        raise ValueError("fixations must hold whole counts per pixel; is this the density?")
    return points.repeat_interleave(repeats.long(), dim=0)


def _count_valid(values: Tensor, valid: Tensor, bins: int) -> Tensor:
    """`histograms`, passing over the padding."""
    return histograms(values.long().masked_fill(~valid, bins), bins + 1)[:, :bins]
