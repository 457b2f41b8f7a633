"""Evaluations of the same methods on several sets, at several levels of noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchsal.evaluation.experiment import Methods
from torchsal.evaluation.loop import evaluate
from torchsal.evaluation.result import Evaluation


class Comparison(Mapping[tuple[str, float], Evaluation]):
    """`{(set, noise): Evaluation}`, for every set at every level of noise. It prints as tables.

    Attributes:
        sets: The sets' names, in the order given.
        noise: The levels of noise, in the order given.
        labels: The methods' labels. A set may lack one, if it has no saved maps of that method.

    Raises:
        KeyError: There is no such set or level.

    Example:
        >>> sets = {"ecssd": torchsal.datasets.ECSSD("data/ecssd")}
        >>> result = compare(["center"], sets, noise=[0, 0.1])
        >>> list(result)
        [('ecssd', 0.0), ('ecssd', 0.1)]
    """

    def __init__(self, evaluations: Mapping[tuple[str, float], Evaluation]) -> None:
        self._evaluations = dict(evaluations)
        self.sets = list(dict.fromkeys(name for name, _ in self))
        self.noise = list(dict.fromkeys(level for _, level in self))
        self.labels = list(dict.fromkeys(label for scores in self.values() for label in scores))

    def __getitem__(self, key: tuple[str, float]) -> Evaluation:
        return self._evaluations[key]

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return iter(self._evaluations)

    def __len__(self) -> int:
        return len(self._evaluations)

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}, noise {level:g}\n{self[name, level]}" for name, level in self)


def compare(
    methods: Methods,
    datasets: Mapping[str, Any],
    *,
    noise: Sequence[float] | float = 0.0,
    **options: Any,
) -> Comparison:
    """Score methods on several sets, at several levels of noise.

    Raises:
        ValueError: As `evaluate`.

    Example:
        >>> compare(["center"], {"ecssd": torchsal.datasets.ECSSD("data/ecssd")}).labels
        ['center']
    """
    levels = [float(level) for level in (noise if isinstance(noise, Sequence) else [noise])]
    return Comparison(
        {
            (name, level): evaluate(methods, dataset, noise=level, **options)
            for name, dataset in datasets.items()
            for level in levels
        }
    )
