"""What one process finds of a dataset, and how the findings of all become results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch

from torchsal.datasets import Gaze
from torchsal.datasets.base import listing
from torchsal.evaluation.experiment import Experiment, Sample
from torchsal.evaluation.kinds import kinds_of_object
from torchsal.evaluation.record import digest
from torchsal.evaluation.result import Coverage, Evaluation
from torchsal.metrics.scores import Statistics


class Shard:
    """The findings on the images at some `positions` of an experiment."""

    def __init__(self, positions: list[int]) -> None:
        self.positions = positions
        self._rows = {position: row for row, position in enumerate(positions)}
        #: By noise and label, with a row for each position.
        self.statistics: dict[tuple[float, str], Statistics] = {}
        self.failures: dict[int, str] = {}
        self.digests: dict[int, str] = {}
        self.kinds: dict[int, list[str]] = {}  # of object
        self.resized: list[tuple[int, str]] = []  # with the saved map's label
        self.empty: set[int] = set()

    def note(self, sample: Sample, name: str) -> None:
        """Keep what holds for an image whatever the method and the noise."""
        position, truth = sample.position, sample.truth
        planes = truth if isinstance(truth, Gaze) else (truth,)
        self.digests[position] = digest([name, sample.image, *planes])
        self.kinds[position] = [] if isinstance(truth, Gaze) else kinds_of_object(truth)
        if not (truth.fixations.any() if isinstance(truth, Gaze) else self.kinds[position]):
            self.empty.add(position)
        for label, saved in sample.saved.items():
            if saved.shape[-2:] != sample.image.shape[-2:]:
                self.resized.append((position, label))

    def add(self, noise: float, positions: list[int], by_label: Mapping[str, Statistics]) -> None:
        """Copy a batch's statistics in. Kept as they came, they would fragment the heap."""
        rows = torch.tensor([self._rows[position] for position in positions])
        for label, statistics in by_label.items():
            table = self.statistics.setdefault((noise, label), {})
            for name, values in statistics.items():
                if name not in table:
                    table[name] = values.new_empty(len(self.positions), *values.shape[1:])
                table[name].index_copy_(0, rows, values)


def merge(
    experiment: Experiment, levels: Sequence[float], shards: Sequence[Shard], title: str
) -> list[Evaluation]:
    """Put every image back in its place, so that no sum depends on who scored it, or when."""
    coverage = _coverage(experiment, shards, title and f"{title}: ")
    shards = [shard for shard in shards if len(shard.failures) < len(shard.positions)]
    rows = {p: row for row, p in enumerate(p for shard in shards for p in shard.positions)}
    order = torch.tensor([rows[position] for position in coverage.positions])

    def joined(noise: float, label: str) -> Statistics:
        tables = [shard.statistics.pop((noise, label)) for shard in shards]
        if shards[0].positions == coverage.positions:  # It is all there, and needs no copy.
            return tables[0]
        return {name: torch.cat([table[name] for table in tables])[order] for name in tables[0]}

    return [
        Evaluation(
            experiment.with_noise(noise),
            {label: joined(noise, label) for label in experiment.methods},
            coverage,
        )
        for noise in levels
    ]


def _coverage(experiment: Experiment, shards: Sequence[Shard], prefix: str) -> Coverage:
    names = experiment.names
    owners = {position: shard for shard in shards for position in shard.positions}
    failed = dict(sorted(item for shard in shards for item in shard.failures.items()))
    failures = {names[position]: reason for position, reason in failed.items()}
    positions = sorted(owners.keys() - failed.keys())
    if not positions:
        reasons = listing([f"{name} ({reason})" for name, reason in failures.items()])
        raise ValueError(f"{prefix}no image could be scored: {reasons}")
    empty = [names[position] for position in positions if position in owners[position].empty]
    if len(empty) == len(positions):
        what = "no image has fixations" if experiment.has_fixations else "every mask is empty"
        reasons = "; ".join([what, *experiment.notes])
        raise ValueError(f"{prefix}there is nothing to score: {reasons}")
    resized = defaultdict(list)
    for position, label in sorted(item for shard in shards for item in shard.resized):
        resized[label].append(names[position])
    kinds = [owners[position].kinds[position] for position in positions]
    whole = digest(owners[position].digests[position] for position in positions)
    return Coverage(positions, failures, dict(resized), empty, kinds, whole)
