"""All that a result is written as."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from torchsal.detectors.pictures import to_picture
from torchsal.evaluation.comparison import Comparison
from torchsal.evaluation.record import record
from torchsal.evaluation.report import data, examples, figures, pages
from torchsal.evaluation.report.folder import RECORD, places, replace, require_free
from torchsal.evaluation.report.plots import curves_of, plot_curves, plot_noise
from torchsal.evaluation.report.sections import Result, sections
from torchsal.evaluation.report.tables import latex_table, markdown_table
from torchsal.io import store
from torchsal.io.writers import PNG

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_folder(
    folder: str | os.PathLike[str], *, sets: Sequence[str] = (), noise: Sequence[float] = (0.0,)
) -> None:
    """Create the folder, and raise now what `save_report` would about it, before any work is spent.

    Args:
        sets: The names of a comparison's sets.
        noise: Its levels of noise.

    Raises:
        FileExistsError: A name is taken by a file that torchsal did not write.
        PermissionError: The folder is not writable.
        ValueError: Two sets would share a subfolder.

    Example:
        >>> check_folder("results", sets=["ecssd", "asd"])
    """
    require_free(Path(folder), places(list(sets), noise).values(), with_noise=len(noise) > 1)


def save_report(
    result: Result, folder: str | os.PathLike[str], *, images: Sequence[str] = ()
) -> None:
    """Write scores, tests, tables, figures and `report.html`, in place of an earlier report.

    With several sets or levels of noise, each gets a subfolder, and `folder` the overview.

    Args:
        result: An `Evaluation` or a `Comparison`.
        images: Those to show beside their maps, as in `plot_examples`.

    Raises:
        FileExistsError: A name is taken by a file that torchsal did not write.
        ValueError: There is no such image, or two sets would share a subfolder.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> save_report(result, "results")
        >>> Path("results/table.tex").is_file()
        True
    """
    parts = sections(result)
    sets, noise = (result.sets, result.noise) if isinstance(result, Comparison) else ([], [])
    check_folder(folder, sets=sets, noise=noise)
    subfolders, drawn = places(sets, noise), _figures(result, images)
    if not subfolders:
        files = _of_one(result, drawn, record(parts[0].evaluation))
        return replace(Path(folder), [], files)
    files, records = {}, {}
    for part in parts:
        place = subfolders[part.name, part.noise]
        alone = Comparison({(part.name, part.noise): part.evaluation})
        # Figures take most of the time, and the overview has every set's others.
        curves = {"curves": figures.encode(plot_curves(alone))}
        records[place] = record(part.evaluation)
        for name, content in _of_one(alone, curves, records[place]).items():
            files[f"{place}/{name}"] = content
    page = pages.comparison_page(parts, subfolders, drawn)
    files |= _of_any(result, drawn, {"folders": records}, {"report.html": page})
    return replace(Path(folder), subfolders.values(), files)


def save_file(content: Figure | Tensor | str, path: str | os.PathLike[str]) -> None:
    """Write a figure, picture or text of your own as `save_report` would, for it to replace later.

    Args:
        content: A Matplotlib figure, for a PNG, PDF or SVG; a `(C, H, W)` picture such as
            `torchsal.draw.sheet` gives, for a PNG; or text.

    Raises:
        FileExistsError: The name is taken by a file that torchsal did not write.
        ValueError: The suffix does not suit the content.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> save_file(latex_table(result, metrics=["iou"]), "paper/iou.tex")
    """
    path = Path(path)
    format = path.suffix.lower().removeprefix(".")
    formats = ["png"] if isinstance(content, Tensor) else figures.FORMATS
    if isinstance(content, str):
        encoded = _encoded(content)
    elif format not in formats:
        raise ValueError(f"{path} must end in .{' or .'.join(formats)}")
    elif isinstance(content, Tensor):
        encoded = PNG.encode(to_picture(content.cpu()), {})
    else:
        encoded = figures.encode(content, [format])[format]
    store.save_files(path.parent, {path.name: encoded})


def _figures(result: Result, images: Sequence[str]) -> pages.Figures:
    drawn = {"examples": examples.plot_examples(result, images), "curves": plot_curves(result)}
    further = (curve for part in sections(result) for curve in curves_of(part)[1:])
    drawn |= {curve: plot_curves(result, curve) for curve in dict.fromkeys(further)}
    if isinstance(result, Comparison) and len(result.noise) > 1:
        drawn["noise"] = plot_noise(result)
    return {name: figures.encode(figure) for name, figure in drawn.items()}


def _of_one(result: Result, drawn: pages.Figures, recorded: dict[str, Any]) -> dict[str, bytes]:
    (section,) = sections(result)
    texts = {
        "scores.json": data.scores_json(section.evaluation),
        "per_image.csv": data.per_image_csv(section.evaluation),
        "tests.csv": data.tests_csv(section.evaluation),
        "report.html": pages.evaluation_page(section, drawn),
    }
    return _of_any(result, drawn, recorded, texts)


def _of_any(
    result: Result, drawn: pages.Figures, recorded: dict[str, Any], texts: Mapping[str, str]
) -> dict[str, bytes]:
    tables = {"table.md": markdown_table(result), "table.tex": latex_table(result)}
    texts = {**texts, **tables, RECORD: json.dumps(recorded, indent=2) + "\n"}
    files = {f"{name}.{format}": x for name, some in drawn.items() for format, x in some.items()}
    return files | {name: _encoded(text) for name, text in texts.items()}


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
