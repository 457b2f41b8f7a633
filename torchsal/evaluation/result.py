"""The outcome of an evaluation."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from torchsal.datasets.base import listing
from torchsal.evaluation.experiment import Experiment
from torchsal.evaluation.kinds import KINDS
from torchsal.evaluation.significance import Tests, compare_pairs
from torchsal.metrics import FixationScores, ObjectScores, Scores, SegmentScores
from torchsal.metrics.scores import Statistics


class Coverage(NamedTuple):
    """Which images were scored, and what they were like. `Evaluation` describes the fields."""

    positions: list[int]
    failures: dict[str, str]
    resized: dict[str, list[str]]
    empty: list[str]
    kinds: list[list[str]]
    digest: str


class Evaluation(Mapping[str, dict[str, float]]):
    """`{label: {metric: score}}`, and the per-image results behind it. It prints as a table.

    Attributes:
        names: The images that were scored, in the dataset's order.
        failures: Why each other image was not, by its name.
        resized: By label, the images whose saved map had another size.
        empty: The images whose mask is empty, or that have no fixations.
        kinds: For each scored image, the keys of `by_kind` that its object falls under.
        digest: A SHA-256 of the scored images' names, pixels and ground truth.
        command: The arguments of the `torchsal` command that made it, if one did.
        accumulators: By label, the `torchsal.metrics.Scores` behind its row; the main one first.

    Raises:
        KeyError: No method has that label.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> low, high = result.intervals("center")["mae"]
        >>> low <= result["center"]["mae"] <= high, result.per_image("center")["mae"].shape
        (True, torch.Size([3]))
    """

    def __init__(
        self, experiment: Experiment, statistics: Mapping[str, Statistics], coverage: Coverage
    ) -> None:
        self.experiment, self._statistics, self._coverage = experiment, statistics, coverage
        self.positions, self.failures, self.resized, self.empty, self.kinds, self.digest = coverage
        self.names = [experiment.names[position] for position in self.positions]
        self.command: list[str] | None = None
        self.accumulators = {
            label: self._accumulate(values) for label, values in statistics.items()
        }
        self._scores = {
            label: {name: score for part in parts for name, score in part.compute().items()}
            for label, parts in self.accumulators.items()
        }

    def __getitem__(self, label: str) -> dict[str, float]:
        return self._scores[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def __repr__(self) -> str:
        rows = [["method", *self.metrics]]
        rows += [[label, *(f"{self[label][name]:.4f}" for name in self.metrics)] for label in self]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
            for label, *cells in rows
        )

    @property
    def metrics(self) -> list[str]:
        """The names of the scores, which all methods share."""
        return list(next(iter(self.values())))

    def intervals(self, label: str) -> dict[str, tuple[float, float]]:
        """The 95% bootstrap interval of each of a method's scores."""
        return {k: v for part in self.accumulators[label] for k, v in part.intervals().items()}

    @cached_property
    def paired_tests(self) -> dict[str, Tests]:
        """By metric, and then by two labels in either order, their `PairedTest`."""
        return compare_pairs(self.accumulators)

    def per_image(self, label: str) -> dict[str, Tensor]:
        """A method's scores of each image in `names`; NaN where one is undefined."""
        return {k: v for part in self.accumulators[label] for k, v in part.per_image().items()}

    def curve(self, label: str) -> tuple[Tensor, Tensor]:
        """A method's x and y: recall and precision, or false and true positive rate."""
        scores = self.accumulators[label][0]
        if isinstance(scores, FixationScores):
            return scores.roc()
        assert isinstance(scores, ObjectScores)
        precision, recall = scores.precision_recall()
        return recall, precision

    def by_kind(self, label: str) -> dict[str, dict[str, float]]:
        """A method's scores on "small", "medium" and "large" objects, and on those "crossing" the
        border or "inside" it. A kind that no image has is left out."""
        scores = {}
        for kind in KINDS:
            if rows := [row for row, found in enumerate(self.kinds) if kind in found]:
                some = {name: values[rows] for name, values in self._statistics[label].items()}
                scores[kind] = {
                    k: v for x in self._accumulate(some) for k, v in x.compute().items()
                }
        return scores

    def select(self, labels: Iterable[str]) -> "Evaluation":
        """The results of some of the methods, in this order."""
        experiment = copy.copy(self.experiment)
        experiment.methods = {label: experiment.methods[label] for label in labels}
        statistics = {label: self._statistics[label] for label in experiment.methods}
        resized = {label: names for label, names in self.resized.items() if label in statistics}
        return Evaluation(experiment, statistics, self._coverage._replace(resized=resized))

    def notes(self) -> list[str]:
        """What a reader of the scores should know, other than the failures."""
        notes = self.experiment.notes + [
            f"{label}: maps resized to their images: {listing(names)}"
            for label, names in self.resized.items()
        ]
        if self.empty:
            gaze = self.experiment.has_fixations
            what = "without fixations, skipped" if gaze else "with an empty mask, which iou skips"
            notes.append(f"{len(self.empty)} {what}: {listing(self.empty)}")
        return notes

    def _accumulate(self, statistics: Statistics) -> list[Scores]:
        segments = {k: v for k, v in statistics.items() if k.startswith("segment_")}
        main = FixationScores() if self.experiment.has_fixations else ObjectScores()
        main.add({k: v for k, v in statistics.items() if k not in segments})
        if not segments:
            return [main]
        masks = SegmentScores()
        masks.add(segments)
        return [main, masks]
