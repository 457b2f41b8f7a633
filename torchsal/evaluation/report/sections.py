"""The parts of a result, and the names under which they are shown."""

from collections.abc import Sequence
from typing import NamedTuple

from torchsal.evaluation.comparison import Comparison
from torchsal.evaluation.result import Evaluation

Result = Evaluation | Comparison

#: Each metric as a paper writes it, in mathematics that LaTeX and Matplotlib both read.
SYMBOLS = {
    "max_f": r"$F_\beta^{\mathrm{max}}$",
    "mean_f": r"$F_\beta^{\mathrm{mean}}$",
    "adaptive_f": r"$F_\beta^{\mathrm{adp}}$",
    "weighted_f": r"$F_\beta^{w}$",
    "s_measure": r"$S_\alpha$",
    "e_measure": r"$E_\xi^{\mathrm{mean}}$",
    "mae": "MAE",
    "iou": "IoU",
    "segment_precision": r"$P^{\mathrm{seg}}$",
    "segment_recall": r"$R^{\mathrm{seg}}$",
    "segment_f": r"$F_\beta^{\mathrm{seg}}$",
    "auc": "AUC",
    "auc_pooled": "AUC-P",
    "auc_judd": "AUC-J",
    "auc_borji": "AUC-B",
    "sauc": "sAUC",
    **{name: name.upper() for name in ("nss", "cc", "sim", "kl", "ig")},
}


class Section(NamedTuple):
    """One set at one level of noise."""

    name: str
    evaluation: Evaluation

    @property
    def noise(self) -> float:
        return self.evaluation.experiment.noise

    @property
    def title(self) -> str:
        return f"{self.name}, noise {self.noise:g}" if self.noise else self.name

    @property
    def has_fixations(self) -> bool:
        return self.evaluation.experiment.has_fixations

    @property
    def ranked_by(self) -> str:
        """The metric by which single images are judged."""
        return "auc" if self.has_fixations else "weighted_f"


def sections(result: Result) -> list[Section]:
    """Every set at the first level of noise, then at the next."""
    if isinstance(result, Evaluation):
        return [Section(type(result.experiment.dataset).__name__, result)]
    return [Section(name, result[name, level]) for level in result.noise for name in result.sets]


def labels_of(parts: Sequence[Section], chosen: Sequence[str] | None = None) -> list[str]:
    """The chosen methods, or all. A set may lack some."""
    return _select("method", [label for part in parts for label in part.evaluation], chosen)


def metrics_of(parts: Sequence[Section], chosen: Sequence[str] | None = None) -> list[str]:
    """The chosen metrics, or all that some method has on some set."""
    rows = (scores for part in parts for scores in part.evaluation.values())
    return _select("metric", [metric for scores in rows for metric in scores], chosen)


def _select(what: str, found: Sequence[str], chosen: Sequence[str] | None) -> list[str]:
    known = list(dict.fromkeys(found))
    names = [chosen] if isinstance(chosen, str) else list(chosen or known)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"there is no {what} {unknown[0]!r}; choose from {', '.join(known)}")
    return names
