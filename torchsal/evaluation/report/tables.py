"""Scores as the tables of a paper, in Markdown and in LaTeX."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torchsal.evaluation.report import text
from torchsal.evaluation.report.sections import (
    SYMBOLS,
    Result,
    Section,
    labels_of,
    metrics_of,
    sections,
)
from torchsal.evaluation.result import Evaluation
from torchsal.evaluation.significance import LEVEL
from torchsal.metrics import LOWER_IS_BETTER

#: The columns of each set, where several stand side by side.
HEADLINE = ("max_f", "s_measure", "e_measure", "mae", "iou", "auc", "sauc", "nss", "cc", "kl")
LEGEND = (
    "Bold: the best score. {star}: significantly better than every other. "
    "{dagger}: not significantly worse than the best. Paired bootstrap tests at the "
    f"{LEVEL} level, with Holm's correction for all pairs of methods in a column."
)

_DIGITS = 3
# What fits a page.
_COLUMNS, _LINES, _LABEL_WIDTH = 15, 40, 32
_HEADER_LINES = 4


class Cell(NamedTuple):
    """A score as it is printed; empty if the method has none."""

    number: str = ""
    best: bool = False
    star: bool = False
    dagger: bool = False


class Group(NamedTuple):
    """One section's columns: by metric, the cells by label."""

    section: Section
    columns: dict[str, dict[str, Cell]]


def markdown_table(result: Result, *, metrics: Sequence[str] | None = None) -> str:
    """The scores in Markdown, with the best in bold and the marks of the paired tests.

    Args:
        result: An `Evaluation` or a `Comparison`.
        metrics: The columns: by default all, or five for each set or level of noise if there are
            several.

    Raises:
        ValueError: No set has one of the metrics.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> markdown_table(result, metrics=["max_f", "mae"]).splitlines()[0]
        '| method | max_f ↑ | mae ↓ |'
    """
    parts = sections(result)
    tables = []
    for band in bands(parts, metrics):
        header = [
            f"{text.markdown(section.title)} " * (len(parts) > 1) + f"{metric} {arrow(metric)}"
            for section, columns in band
            for metric in columns
        ]
        rows = [["method", *header], [":--", *["--:"] * len(header)]]
        for label in labels_of(parts):
            rows.append([text.markdown(label), *map(_markdown_cell, row(band, label))])
        tables.append("".join(f"| {' | '.join(cells)} |\n" for cells in rows))
    return "\n".join([*tables, _caption(parts, text.markdown, r"\*", "†") + "\n"])


def latex_table(result: Result, *, metrics: Sequence[str] | None = None) -> str:
    """`markdown_table` as floats for `\\input`. They need booktabs, and graphicx to shrink.

    The first has a label made of the sets' names, such as `tab:asd-ecssd`.

    Raises:
        ValueError: No set has one of the metrics.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> "\\\\toprule" in latex_table(result)
        True
    """
    parts = sections(result)
    pages: list[list[tuple[str, int]]] = [[]]
    for band in bands(parts, metrics):
        for labels, lines in _page_fulls(labels_of(parts)):
            if pages[-1] and lines + sum(lines for _, lines in pages[-1]) > _LINES:
                pages.append([])
            pages[-1].append((_tabular(band, labels), lines))
    caption = _caption(parts, text.latex, "$^*$", r"$^\dagger$")
    key = "-".join(re.findall("[a-z0-9]+", " ".join(dict(parts)).lower())) or "saliency"
    captions = [f"\\caption{{{caption}}}\\label{{tab:{key}}}"]
    captions += [r"\caption{Saliency scores, continued.}"] * (len(pages) - 1)
    floats = [
        "\\begin{table*}[tp]\n"
        f"{caption}\n"
        "\\centering\\footnotesize\\setlength{\\tabcolsep}{4pt}\\medskip\n"
        "\\renewcommand{\\bfdefault}{b}% Bold digits are no wider.\n"
        "\\providecommand{\\resizebox}[3]{#3}% Without graphicx.\n"
        + "\\par\\medskip\n".join(tabular for tabular, _ in page)
        + "\\end{table*}\n"
        for caption, page in zip(captions, pages, strict=True)
    ]
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + "\n".join(floats)


def column(evaluation: Evaluation, metric: str, digits: int = _DIGITS) -> dict[str, Cell]:
    """One metric's cells by label. All that print as the best score are best."""
    scores = {label: row[metric] for label, row in evaluation.items() if metric in row}
    numbers = {label: f"{score:z.{digits}f}" for label, score in scores.items()}
    winner = (min if metric in LOWER_IS_BETTER else max)(scores, key=scores.__getitem__)
    tests = evaluation.paired_tests[metric]
    beaten = {label: tests[winner, label].significant for label in scores if label != winner}
    cells = {}
    for label, number in numbers.items():
        best = number == numbers[winner]
        star = label == winner and bool(beaten) and all(beaten.values())
        cells[label] = Cell(number, best, star, dagger=not best and not beaten[label])
    return cells


def bands(parts: Sequence[Section], metrics: Sequence[str] | None = None) -> list[list[Group]]:
    """The sections, side by side as far as a page is wide."""
    chosen = metrics_of(parts, metrics) if metrics or len(parts) == 1 else HEADLINE
    groups = []
    for part in parts:
        present = [metric for metric in chosen if metric in metrics_of([part])]
        if present:
            groups.append(Group(part, {name: column(part.evaluation, name) for name in present}))
    runs: dict[tuple[bool, str | float], list[Group]] = {}
    for group in groups:
        section = group.section
        alike = [part for part in parts if part.has_fixations == section.has_fixations]
        # A row of sets for each level of noise or the reverse, whichever rows are longer.
        by_noise = len({part.name for part in alike}) >= len({part.noise for part in alike})
        key = section.has_fixations, section.noise if by_noise else section.name
        runs.setdefault(key, []).append(group)
    return [band for key in sorted(runs, key=lambda key: key[0]) for band in _split(runs[key])]


def row(band: Sequence[Group], label: str) -> list[Cell]:
    return [cells.get(label, Cell()) for group in band for cells in group.columns.values()]


def arrow(metric: str) -> str:
    return "↓" if metric in LOWER_IS_BETTER else "↑"


def _split(groups: list[Group]) -> list[list[Group]]:
    """Evenly: four sets stand two and two, and not three and one."""
    most = max(1, _COLUMNS // max(len(group.columns) for group in groups))
    size = math.ceil(len(groups) / math.ceil(len(groups) / most))
    return [groups[start : start + size] for start in range(0, len(groups), size)]


def _caption(parts: Sequence[Section], escape: Callable[[str], str], star: str, dagger: str) -> str:
    counts = {part.name: len(part.evaluation.names) for part in parts}
    sets = ", ".join(
        f"{escape(name)} ({count} image{'s' * (count != 1)})" for name, count in counts.items()
    )
    noise = any(part.noise for part in parts)
    levels = ", ".join(dict.fromkeys(f"{part.noise:g}" for part in parts))
    sets += f", with Gaussian noise of sigma {levels}" if noise else ""
    return f"Saliency scores on {sets}. {LEGEND.format(star=star, dagger=dagger)}"


def _markdown_cell(cell: Cell) -> str:
    number = f"**{cell.number}**" if cell.best else cell.number or "–"
    return number + r"\*" * cell.star + "†" * cell.dagger


def _page_fulls(labels: Sequence[str]) -> Iterator[tuple[list[str], int]]:
    """The labels, split where a page ends, each part with the lines that its table takes."""
    part: list[str] = []
    lines = _HEADER_LINES
    for label in labels:
        height = len(text.latex_lines(label, _LABEL_WIDTH))
        if part and lines + height > _LINES:
            yield part, lines
            part, lines = [], _HEADER_LINES
        part.append(label)
        lines += height
    yield part, lines


def _tabular(band: Sequence[Group], labels: Sequence[str]) -> str:
    titles, rules, first = [""], [], 2
    for section, columns in band:
        width = len(columns)
        titles.append(f"\\multicolumn{{{width}}}{{c}}{{{_lines(section.title, 8 * width, 'c')}}}")
        rules.append(f"\\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    metrics = [metric for group in band for metric in group.columns]
    arrows = {"↑": r"$\uparrow$", "↓": r"$\downarrow$"}
    header = ["Method", *(SYMBOLS[metric] + arrows[arrow(metric)] for metric in metrics)]
    body = [
        [_lines(label, _LABEL_WIDTH, "l"), *map(_latex_cell, row(band, label))] for label in labels
    ]
    title_row, header_row, *rows = (" & ".join(x) + r" \\" for x in [titles, header, *body])
    lines = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{l{'r' * len(metrics)}}}",
        *(r"\toprule", title_row, " ".join(rules), header_row, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _lines(name: str, width: int, alignment: str) -> str:
    """A long name takes several lines, so that the table need not shrink for it."""
    lines = text.latex_lines(name, width)
    if len(lines) == 1:
        return lines[0]
    body = r"\\ ".join(lines)
    return f"\\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}{body}\\end{{tabular}}"


def _latex_cell(cell: Cell) -> str:
    number = cell.number.replace("-", "$-$") or "--"
    # The marks take no room, so that the digits stay in line.
    marks = r"\rlap{$^*$}" * cell.star + r"\rlap{$^\dagger$}" * cell.dagger
    return (f"\\textbf{{{number}}}" if cell.best else number) + marks
