"""The accumulator behind every family of metrics.

Each image contributes a few statistics, and every score is a function of their means over the
images. Merging shards is therefore concatenation, and a bootstrap replicate is a weighted mean.
"""

import sys
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from torchsal.metrics.inputs import LEVELS
from torchsal.metrics.labels import Reading, Survey

Statistics = dict[str, Tensor]
"""Per-image values by name, each `(images,)` or `(images, levels)`. NaN means undefined."""

LOWER_IS_BETTER = frozenset({"mae", "kl"})
BOOTSTRAP_REPLICATES = 1000
NOTHING_SCORED = "no maps have been scored"
_BLOCK = 2**22  # weights of a bootstrap that are held at once


class Scores:
    """Accumulates per-image statistics on the maps' device, and keeps no map.

    This is the base of `ObjectScores`, `SegmentScores` and `FixationScores`, which each have
    `update`. One that is made after `torchmetrics` or Lightning was imported is also a
    `torchmetrics.Metric`.

    Raises:
        ValueError: Scores are asked for before any `update`.

    Example:
        >>> mask = torch.tensor([[[False, True]]])
        >>> total, shard = torchsal.metrics.ObjectScores(), torchsal.metrics.ObjectScores()
        >>> shard.update(mask.float(), mask)
        >>> total.add(shard.statistics())
        >>> total.intervals()["mae"]
        (0.0, 0.0)
    """

    _STATISTICS: tuple[str, ...] = ()  # their names
    _CURVES_ONLY: tuple[str, ...] = ()  # those that no score depends on

    def __init__(self) -> None:
        self._batches: list[Statistics] = []
        # Importing torchmetrics takes seconds, so it is left to those who use it.
        if self._STATISTICS and sys.modules.get("torchmetrics"):
            from torchsal.metrics.adapter import become_metric

            become_metric(self)

    def add(self, statistics: Statistics) -> None:
        """Append more images, such as another shard's `statistics()`."""
        self._batches.append(statistics)

    def statistics(self) -> Statistics:
        """Everything accumulated so far, on the CPU, in order of arrival."""
        if not self._batches:
            raise ValueError(NOTHING_SCORED)
        return concatenate(self._batches)

    def compute(self) -> dict[str, float]:
        """The score of each metric. A metric that no image defines is left out."""
        return self._scores()

    def per_image(self) -> Statistics:
        """Each image's own scores, `(images,)` by metric."""
        return {name: values for name, values in self.statistics().items() if values.ndim == 1}

    def skipped(self) -> dict[str, int]:
        """How many images each metric had to leave out, for the metrics that left out any."""
        counts = {name: int(values.isnan().sum()) for name, values in self.per_image().items()}
        return {name: count for name, count in counts.items() if count}

    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% percentile bootstrap interval of each score, resampling images with a seed."""
        (replicates,) = bootstrap([self], BOOTSTRAP_REPLICATES)
        return {name: interval(replicates[name]) for name in self._scores()}

    def _scores(self) -> dict[str, float]:
        scores = self._summarize(self._means())
        return {name: score.item() for name, score in scores.items() if not score.isnan()}

    def _means(self) -> Statistics:
        return {name: values.double().nanmean(0) for name, values in self.statistics().items()}

    def _summarize(self, means: Statistics) -> Statistics:
        """The scores, from mean statistics that may have a leading dimension of replicates."""
        raise NotImplementedError


class MaskScores(Scores):
    """Scores against masks, which are read by one rule: the one that suits all seen so far."""

    def __init__(self, masks: Reading = "auto") -> None:
        super().__init__()
        self._survey = Survey(masks)


def concatenate(batches: Sequence[Statistics]) -> Statistics:
    """The statistics of several batches as those of one, on the CPU."""
    return {name: torch.cat([batch[name].cpu() for batch in batches]) for name in batches[0]}


def bootstrap(accumulators: Sequence[Scores], replicates: int) -> list[Statistics]:
    """Each accumulator's `(replicates,)` scores on seeded resamples of the images.

    All must hold the same images, and all get the same resamples, so their replicates are paired.
    """
    needed = [
        {name: values for name, values in x.statistics().items() if name not in x._CURVES_ONLY}
        for x in accumulators
    ]
    count = len(next(iter(needed[0].values())))
    blocks = [
        [
            scores._summarize(_weighted_means(statistics, weights))
            for scores, statistics in zip(accumulators, needed, strict=True)
        ]
        for weights in _resamples(count, replicates)
    ]
    return [concatenate(parts) for parts in zip(*blocks, strict=True)]


def interval(replicates: Tensor) -> tuple[float, float]:
    """The middle 95% of the replicates that are defined."""
    low, high = replicates.nanquantile(replicates.new_tensor([0.025, 0.975])).tolist()
    return low, high


def _resamples(count: int, replicates: int) -> Iterator[Tensor]:
    """Blocks of rows that say how often each image was drawn."""
    generator = torch.Generator().manual_seed(0)
    rows = max(1, _BLOCK // max(count, LEVELS))
    for start in range(0, replicates, rows):
        draws = torch.randint(count, (min(rows, replicates - start), count), generator=generator)
        weights = torch.zeros(draws.shape, dtype=torch.float64)
        yield weights.scatter_add_(1, draws, weights.new_ones(()).expand(draws.shape))


def _weighted_means(statistics: Statistics, weights: Tensor) -> Statistics:
    """The means under each row of weights, passing over undefined images."""
    tables = [values.reshape(len(values), -1) for values in statistics.values()]
    defined = torch.stack([table.sum(1).isfinite() for table in tables], 1)
    # One product for all, since reading the weights costs more than a column does.
    products = weights @ torch.cat([*tables, defined], 1).double().nan_to_num_()
    *totals, counts = products.split([*(table.shape[1] for table in tables), len(tables)], 1)
    return {
        name: (total / count[:, None]).view(-1, *values.shape[1:])
        for (name, values), total, count in zip(statistics.items(), totals, counts.T, strict=True)
    }
