"""Fixation metrics, with the conventions of pysaliency. Ties in any AUC count half."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from torchsal.metrics.densities import Scaled, cc, kl, sim
from torchsal.metrics.inputs import check_pair, check_truth, flattened, in_chunks, once
from torchsal.metrics.scores import Scores, Statistics
from torchsal.ops import fixations as ops

BORJI_SPLITS = 100
_MOST_DRAWS = 2**18  # an image; they leave the score a standard error of under 0.001
_KEPT_SIZES = 8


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

    _by_size: dict[tuple[int, int], tuple[Tensor, Tensor]] | None = None

    def __init__(self, fixations: Iterable[Tensor]) -> None:
        places, shapes = [np.empty(0, np.int32)], [(1, 1)]
        for counts in fixations:
            if not isinstance(counts, Tensor) or counts.ndim < 2:
                raise TypeError("a pool is made of (..., 1, H, W) tensors of fixation counts")
            found = ops.fixated_places(flattened(counts)).numpy(force=True)
            places.append(found[found >= 0].astype(np.int32))
            shapes.append((counts.shape[-2], counts.shape[-1]))
        sizes = np.array(shapes, np.int32).repeat(list(map(len, places)), 0)
        #: Each fixation's row and column, and its image's height and width.
        self.points = torch.from_numpy(np.stack(divmod(np.concatenate(places), sizes[:, 1]), 1))
        self.sizes = torch.from_numpy(sizes)

    def pixels(self, height: int, width: int) -> tuple[Tensor, Tensor]:
        """The fixations' flat indices, rescaled to an image of this size, and their counts."""
        if self._by_size is None or len(self._by_size) > _KEPT_SIZES:
            self._by_size = {}
        kept = self._by_size  # Another thread may drop it meanwhile.
        if (height, width) not in kept:
            kept[height, width] = ops.rescaled_places(self.points, self.sizes, height, width)
        return kept[height, width]


class FixationTruth:
    """Fixation counts `(..., 1, H, W)`, and what metrics derive from them, shared between methods.

    Only the shuffled AUC needs the `pool`, and only `statistics` the human `density`.
    """

    def __init__(
        self, fixations: Tensor, pool: FixationPool | None = None, density: Tensor | None = None
    ) -> None:
        self.size, self._pool = fixations.shape[-2:], pool
        self.places = ops.fixated_places(flattened(fixations))
        self.density = None if density is None else Scaled(density)

    @once
    def pool(self) -> tuple[Tensor, ...]:
        if self._pool is None:
            return self.places[:0, 0], self.places[:0, 0]
        return tuple(x.to(self.places.device) for x in self._pool.pixels(*self.size))

    @once
    def drawn(self) -> Tensor:
        """`BORJI_SPLITS` random places for each fixation.

        An image's own fixations seed its draws, so they do not depend on batch, shard or device.
        """
        places = self.places.cpu().numpy()
        count = min(BORJI_SPLITS * places.shape[1], _MOST_DRAWS)
        drawn = np.full((len(places), count), -1, np.int64)
        for row, out in zip(places, drawn, strict=True):
            own = row[row >= 0]
            generator = torch.Generator().manual_seed(int(own.sum()))
            some = torch.from_numpy(out[: BORJI_SPLITS * len(own)])
            some.random_(self.size.numel(), generator=generator)
        return torch.from_numpy(drawn).to(self.places.device)


class FixationComparison:
    """Maps `(..., 1, H, W)` against their fixations. Each method scores every image, in float64."""

    def __init__(self, maps: Tensor, truth: FixationTruth) -> None:
        self.truth, self.maps = truth, Scaled(maps)

    @torch.no_grad()
    def statistics(self) -> Statistics:
        """All that `FixationScores` accumulates; NaN for an image without fixations."""
        human = self.truth.density
        assert human is not None
        auc, auc_judd = self.pixel_aucs().unbind(1)
        fixated_levels, pixel_levels = self.level_counts().unbind(1)
        undefined = auc - auc  # NaN without fixations
        return {
            "auc": auc,
            "auc_judd": auc_judd,
            "auc_borji": self.auc_borji(),
            "sauc": self.sauc(),
            "nss": self.nss(),
            "cc": cc(self.maps, human) + undefined,
            "sim": sim(self.maps, human) + undefined,
            "kl": kl(self.maps, human) + undefined,
            "ig": self.ig(),
            "fixated_levels": fixated_levels,
            "pixel_levels": pixel_levels,
        }

    def level_counts(self) -> Tensor:
        return ops.level_counts(self.maps.rows, self.truth.places, self.maps.stretch)

    def pixel_aucs(self) -> Tensor:
        return ops.pixel_aucs(self.maps.rows, self.truth.places)

    def auc_borji(self) -> Tensor:
        return ops.borji_auc(self.maps.rows, self.truth.places, self.truth.drawn, self.maps.stretch)

    def sauc(self) -> Tensor:
        return ops.shuffled_auc(self.maps.rows, self.truth.places, *self.truth.pool)

    def nss(self) -> Tensor:
        return ops.fixated_mean(self.maps.rows, self.truth.places, self.maps.standard, False)

    def ig(self) -> Tensor:
        return ops.fixated_mean(self.maps.rows, self.truth.places, self.maps.normal, True)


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
        check_truth(maps, density, "density")
        for some_maps, some_fixations, some_density in in_chunks(maps, fixations, density):
            truth = FixationTruth(some_fixations, self.pool, some_density)
            self.add(FixationComparison(some_maps, truth).statistics())

    def roc(self) -> tuple[Tensor, Tensor]:
        """False and true positive rates of the pooled set, from (0, 0) to (1, 1)."""
        means = self._means()
        return ops.rates(means["pixel_levels"]), ops.rates(means["fixated_levels"])

    def _summarize(self, means: Statistics) -> Statistics:
        scores = dict(means)
        pooled = ops.area_under_roc(scores.pop("fixated_levels"), scores.pop("pixel_levels"))
        return {"auc": scores.pop("auc"), "auc_pooled": pooled, **scores}
