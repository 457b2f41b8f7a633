"""How scores came about, as plain data from which they can be made again."""

from typing import Any

from torchsal import __version__
from torchsal.evaluation.result import Evaluation


def record(evaluation: Evaluation) -> dict[str, Any]:
    """The content of `record.json`."""
    return {
        "versions": {"torchsal": __version__},
        "noise": evaluation.experiment.noise,
        "intervals": {label: evaluation.intervals(label) for label in evaluation},
        "notes": evaluation.notes(),
    }
