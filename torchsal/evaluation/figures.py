"""Curves as figures. Matplotlib is slow to import, so it is imported at the first use."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image

from torchsal.evaluation.result import Evaluation
from torchsal.io.writers import PNG

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES = ("solid", "dashed", "dotted", "dashdot")


def draw_curves(axes: Axes, evaluation: Evaluation, labels: Sequence[str]) -> None:
    """Draw the precision-recall or ROC curves of some methods, with a legend beside them."""
    lines = []
    for number, label in enumerate(labels):
        x, y = evaluation.curve(label)
        style = _DASHES[number // 10 % len(_DASHES)]
        lines += axes.plot(x, y, color=f"C{number % 10}", linestyle=style)
    if evaluation.experiment.has_fixations:
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
    else:
        axes.set(xlabel="Recall", ylabel="Precision")
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.grid(alpha=0.3)
    # A label is text: not mathematics between dollars, nor bytes that no font can show.
    texts = [label.encode(errors="replace").decode().replace("$", r"\$") for label in labels]
    axes.legend(lines, texts, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)


def curves_png(evaluation: Evaluation) -> bytes:
    """All methods' curves, as a PNG file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5))
    draw_curves(figure.subplots(), evaluation, list(evaluation))
    return as_png(figure)


def as_png(figure: Figure) -> bytes:
    """A PNG file with torchsal's mark, so that it is never taken for one of a dataset's files."""
    plain = io.BytesIO()
    figure.savefig(plain, format="png", dpi=150, bbox_inches="tight")
    return PNG.encode(Image.open(plain).convert("RGB"), {})
