"""Curves, and scores against noise, at the size at which a paper prints them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from torchsal.evaluation.comparison import Comparison
from torchsal.evaluation.report.figures import lettering, styled
from torchsal.evaluation.report.sections import (
    SYMBOLS,
    Result,
    Section,
    labels_of,
    metrics_of,
    sections,
)
from torchsal.evaluation.report.tables import arrow
from torchsal.metrics import FixationScores, ObjectScores, Scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Curve = Literal["precision_recall", "f_measure", "roc"]

_AXES = {
    "precision_recall": {"xlabel": "Recall", "ylabel": "Precision", "xlim": (0, 1)},
    "f_measure": {"xlabel": "Threshold", "ylabel": "F-measure", "xlim": (0, 255)},
    "roc": {"xlabel": "False positive rate", "ylabel": "True positive rate", "xlim": (0, 1)},
}
_AGAINST_NOISE = ("max_f", "s_measure", "mae", "auc", "nss", "cc")

# Okabe and Ito's colours, which the colour-blind can tell apart. Dashes do that in grey print.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000", "#56b4e9")
_DASHES = ((), (5, 1.5), (5, 1.2, 1, 1.2), (2.5, 1), (5, 1, 1, 1, 1, 1), (1, 1))
_MARKERS = "osD^vP"
_BASELINE = {"color": "0.55", "dashes": (1, 1.5), "marker": "x"}

# In inches. Three panels fill the width of a page, and one with its legend a column.
_PANEL, _GAPS, _PER_ROW = 1.68, (0.62, 0.75), 3
_CHARACTER, _HANDLE = 0.065, 0.55
_LEGEND_ROWS = 11  # as high as a panel


def plot_curves(
    result: Result, curve: Curve | None = None, *, labels: Sequence[str] | None = None
) -> Figure:
    """A Matplotlib figure of the methods' curves, with a panel for each set and level of noise.

    Args:
        result: An `Evaluation` or a `Comparison`.
        curve: "precision_recall", "f_measure" against the threshold, or "roc". Sets of fixations
            have only the last. By default each set gets the first that it has.
        labels: The methods to draw; by default all.

    Raises:
        ValueError: No set has such a curve, or such a method.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> plot_curves(result, "f_measure").axes[0].get_xlabel()
        'Threshold'
    """
    parts = [part for part in sections(result) if curve in (None, *curves_of(part))]
    if not parts:
        known = ", ".join(curves_of(sections(result)[0]))
        raise ValueError(f"there is no curve {curve!r}; choose from {known}")
    styles = _styles(result, labels)
    for style in styles.values():
        del style["marker"]
    sets = len({part.name for part in parts})
    per_row = 2 if (sets if sets > 1 else len(parts)) in (2, 4) else _PER_ROW
    with styled():
        figure, panels = _panels(len(parts), per_row)
        for axes, part in zip(panels, parts, strict=True):
            kind = curve or curves_of(part)[0]
            for label in (label for label in styles if label in part.evaluation):
                points = _points(part.evaluation.accumulators[label][0], kind)
                axes.plot(*points, **styles[label], clip_on=False)
            axes.set(**_AXES[kind], ylim=(0, 1))
            # Matplotlib would measure every tick for this, in each format.
            axes.xaxis.set_label_coords(0.5, -0.15)
            axes.yaxis.set_label_coords(-0.17, 0.5)
            if len(parts) > 1:
                axes.title.set(**lettering([part.title], 28))
        _legend(figure, styles)
    return figure


def plot_noise(
    comparison: Comparison,
    *,
    metrics: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
) -> Figure:
    """A Matplotlib figure of the scores against the noise, within their 95% intervals.

    Args:
        comparison: Of several levels of noise.
        metrics: Each set gets a panel for those that it has: by default three.
        labels: The methods to draw; by default all.

    Raises:
        ValueError: There is one level of noise, or no such metric or method.

    Example:
        >>> sets = {"ecssd": torchsal.datasets.ECSSD("data/ecssd")}
        >>> result = torchsal.evaluation.compare(["center"], sets, noise=[0, 0.1])
        >>> len(plot_noise(result, metrics=["iou", "mae"]).axes)
        2
    """
    if not isinstance(comparison, Comparison) or len(comparison.noise) < 2:
        raise ValueError("a plot against noise needs a comparison of several levels")
    levels, styles = sorted(comparison.noise), _styles(comparison, labels)
    chosen = metrics_of(sections(comparison), metrics) if metrics else _AGAINST_NOISE
    series = {name: [comparison[name, level] for level in levels] for name in comparison.sets}
    shown = [(name, x) for name, runs in series.items() for x in chosen if x in runs[0].metrics]
    intervals = {
        (name, label): [run.intervals(label) for run in runs]
        for name, runs in series.items()
        for label in styles
        if label in runs[0]
    }
    with styled():
        figure, panels = _panels(len(shown), min(len(chosen), _PER_ROW))
        for axes, (name, metric) in zip(panels, shown, strict=True):
            for label in (label for label in styles if (name, label) in intervals):
                scores = [run[label].get(metric, math.nan) for run in series[name]]
                bounds = [x.get(metric, (math.nan, math.nan)) for x in intervals[name, label]]
                axes.plot(levels, scores, **styles[label], markersize=3)
                band = {"color": styles[label]["color"], "alpha": 0.1, "linewidth": 0}
                low, high = zip(*bounds, strict=True)
                axes.fill_between(levels, low, high, **band)
            axes.set(xlabel=r"Noise $\sigma$", ylabel=f"{SYMBOLS[metric]} {arrow(metric)}")
            axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
            axes.title.set(**lettering([name], 28))
        _legend(figure, styles)
    return figure


def curves_of(section: Section) -> tuple[Curve, ...]:
    """The curves that a set has, the usual one first."""
    return ("roc",) if section.has_fixations else ("precision_recall", "f_measure", "roc")


def _points(scores: Scores, curve: Curve) -> tuple[Tensor, Tensor]:
    assert isinstance(scores, ObjectScores | FixationScores)
    if curve == "roc" or isinstance(scores, FixationScores):
        return scores.roc()
    if curve == "f_measure":
        return torch.arange(256), scores.f_curve()
    precision, recall = scores.precision_recall()
    return recall, precision


def _styles(result: Result, labels: Sequence[str] | None) -> dict[str, dict[str, Any]]:
    """By label. No two of the first 42 methods share both colour and dashes."""
    styles = {
        label: {
            "color": _COLORS[number % len(_COLORS)],
            "dashes": _DASHES[number % len(_DASHES)],
            "marker": _MARKERS[number % len(_MARKERS)],
        }
        for number, label in enumerate(labels_of(sections(result), labels))
    }
    return styles | {"center": dict(_BASELINE)} if "center" in styles else styles


def _panels(count: int, per_row: int) -> tuple[Figure, list[Axes]]:
    from matplotlib.figure import Figure

    columns, rows = min(count, per_row), -(-count // per_row)
    across, down = _GAPS
    figure = Figure(figsize=(columns * (_PANEL + across) - across, rows * (_PANEL + down) - down))
    gaps = {"wspace": across / _PANEL, "hspace": down / _PANEL}
    grid = figure.add_gridspec(rows, columns, left=0, bottom=0, right=1, top=1, **gaps)
    panels = [figure.add_subplot(grid[place]) for place in range(count)]
    for axes in panels:
        axes.grid()
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    """Beside a lone panel; and under several, in as many columns as they are wide."""
    from matplotlib.lines import Line2D

    is_lone, (width, height) = len(figure.axes) == 1, figure.get_size_inches()
    names = [lettering([label], 20 if is_lone else 40) for label in styles]
    place: dict[str, Any]
    if is_lone:
        rows, place = _LEGEND_ROWS, {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
    else:
        longest = max(len(line) for name in names for line in name["text"].split("\n"))
        most = max(1, int((width + _GAPS[0]) / (longest * _CHARACTER + _HANDLE)))
        rows = -(-len(names) // most)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5 - 0.15 / width, -0.42 / height)}
    legend = figure.legend(
        [Line2D([], [], **style, markersize=3) for style in styles.values()],
        [""] * len(names),
        **place,
        borderaxespad=0,
        ncols=-(-len(names) // rows),
        handlelength=2.6,
        handletextpad=0.5,
        columnspacing=1.2,
        labelspacing=0.25,
    )
    for shown, name in zip(legend.get_texts(), names, strict=True):
        shown.set(**name)
