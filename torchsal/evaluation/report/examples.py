"""Single images beside their maps. No map was kept, so these few are computed again."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from PIL import Image, ImageOps
from torch import Tensor

from torchsal.datasets import Gaze
from torchsal.detectors.pictures import to_picture
from torchsal.draw import overlay
from torchsal.evaluation.report.figures import DPI, lettering, styled
from torchsal.evaluation.report.sections import Result, Section, labels_of, sections
from torchsal.ops.maps import stretch, to_bytes
from torchsal.ops.resample import fit, resize

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TELLING, _MOST_NAMED = 6, 40
# In pixels. From eight columns to sixteen, they share the width of a page.
_PAGE, _NARROWEST, _WIDEST, _GAP = 1952, 116, 238, 6
_LETTER = 2  # its usual width, for each point of its size
_SMALL = 5.5  # points


class Example(NamedTuple):
    """Small uint8 pictures of one image."""

    image: Tensor
    truth: Tensor
    maps: dict[str, Tensor]


def plot_examples(
    result: Result, images: Sequence[str] = (), *, labels: Sequence[str] | None = None
) -> Figure:
    """A Matplotlib figure with a row for each image: itself, its ground truth and each map.

    Args:
        result: An `Evaluation`, or a `Comparison`, whose first level of noise is shown.
        images: Up to 40 names, as `x.jpg`, `x` or `set/x.jpg`. By default the images are ranked by
            the leading method's score, and each sixth gives that on which the methods differ most.
        labels: The methods to show; by default all.

    Raises:
        ValueError: There is no such image or method.

    Example:
        >>> result = torchsal.evaluate(["center"], torchsal.datasets.ECSSD("data/ecssd"))
        >>> [text.get_text() for text in plot_examples(result, ["b"]).texts]
        ['Image', 'Ground truth', 'center', 'b']
    """
    parts = sections(result)
    labels = labels_of(parts, labels)
    parts = [part for part in parts if part.noise == parts[0].noise]
    check_images(images, {part.name: part.evaluation.experiment.names for part in parts})
    chosen = [
        (part, row)
        for image in images
        for part in parts
        for row in _matches(image, part.name, part.evaluation.names)
    ]
    share = max(2, _TELLING // len(parts))
    chosen = chosen or [(part, row) for part in parts for row in _telling(part, labels, share)]
    titles = ["Image", "Ground truth", *labels]
    width = min(max(_PAGE // len(titles) - _GAP, _NARROWEST), _WIDEST)
    rows = [_cells(part, row, labels, width) for part, row in chosen]
    names = [
        [part.name] * (len(parts) > 1) + [_stem(part.evaluation.names[row])] for part, row in chosen
    ]
    return _grid(rows, titles, names, width)


def check_images(images: Sequence[str], names: Mapping[str, Sequence[str]]) -> None:
    """Raise a `ValueError` unless each image is among the names of some set."""
    if isinstance(images, str) or len(images) > _MOST_NAMED:
        raise ValueError(f"the images to show must be a list of at most {_MOST_NAMED} names")
    for image in images:
        if not any(_matches(image, within, some) for within, some in names.items()):
            example = next(iter(names.values()))[0]
            raise ValueError(f"no image to be scored is named {image!r}; one is {example!r}")


def extremes(section: Section, label: str, count: int) -> dict[str, list[tuple[int, float]]]:
    """The rows and scores of a method's best images, and of its worst."""
    scores = section.evaluation.per_image(label)[section.ranked_by].tolist()
    ranking = sorted(((row, scores[row]) for row in _with_truth(section)), key=lambda x: -x[1])
    best = min(count, (len(ranking) + 1) // 2)
    return {"Best": ranking[:best], "Worst": ranking[best:][::-1][:count]}


def example(section: Section, row: int, labels: Iterable[str], side: int) -> Example:
    """One image as the methods saw it, and their maps, with this longer side at most."""
    experiment = section.evaluation.experiment
    sample = experiment.load(section.evaluation.positions[row])
    images = experiment.images([sample])

    def small(planes: Tensor) -> Tensor:
        resized = resize(planes[None].float(), fit(planes.shape[-2:], side))[0]
        return to_bytes(resized.clamp(0, 1)).cpu()

    truth = (
        stretch(sample.truth.density.float()) if isinstance(sample.truth, Gaze) else sample.truth
    )
    maps = {label: experiment.maps(label, [sample], images)[0] for label in labels}
    return Example(
        small(images[0]), small(truth), {k: small(stretch(x.float())) for k, x in maps.items()}
    )


def _matches(image: str, within: str, names: Sequence[str]) -> list[int]:
    """The rows of a set's images that go by this name."""
    wanted = {image, image.removeprefix(f"{within}/")}
    exact = [row for row, name in enumerate(names) if name in wanted]
    return exact or [row for row, name in enumerate(names) if _stem(name) in wanted]


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _with_truth(section: Section) -> list[int]:
    """The rows but for those with an empty mask or no fixations, on which every method fails."""
    empty = set(section.evaluation.empty)
    return [row for row, name in enumerate(section.evaluation.names) if name not in empty]


def _telling(section: Section, labels: Sequence[str], count: int) -> list[int]:
    """The widest spreads of all would only show the leader's triumphs, and never where it fails."""
    evaluation, rows = section.evaluation, torch.tensor(_with_truth(section))
    present = [label for label in labels if label in evaluation] or list(evaluation)
    scores = torch.stack([evaluation.per_image(label)[section.ranked_by] for label in present])
    leader, spread = scores[scores.nanmean(1).argmax()], scores.std(0, correction=0)
    ranked = rows[leader[rows].argsort(descending=True, stable=True)]
    found = [
        int(some[spread[some].argmax()]) for some in ranked.tensor_split(_TELLING) if len(some)
    ]
    kept = torch.linspace(0, len(found) - 1, min(count, len(found))).round().long()
    return [found[place] for place in kept.tolist()]


def _cells(
    section: Section, row: int, labels: Sequence[str], width: int
) -> list[Image.Image | None]:
    present = [label for label in labels if label in section.evaluation]
    lowest, highest = width // 2, width * 3 // 2
    image, truth, maps = example(section, row, present, highest)
    cells = [truth, *map(maps.get, labels)]
    if section.has_fixations:
        cells = [None if cell is None else overlay(image, cell) for cell in cells]
    height = min(max(round(width * image.shape[1] / image.shape[2]), lowest), highest)
    return [
        None if cell is None else ImageOps.pad(to_picture(cell), (width, height), color="white")
        for cell in (image, *cells)
    ]


def _grid(
    rows: Sequence[Sequence[Image.Image | None]],
    titles: Sequence[str],
    names: Sequence[Sequence[str]],
    width: int,
) -> Figure:
    """The cells are pasted into one picture, since axes for each would be slow."""
    from matplotlib.figure import Figure

    from torchsal.evaluation.report.bitmap import Bitmap

    heights = [max(cell.height for cell in cells if cell) for cells in rows]
    tops = list(itertools.accumulate((height + _GAP for height in heights), initial=0))
    step, points = width + _GAP, 8 if width == _WIDEST else 6.5
    sheet = Image.new("RGB", (len(titles) * step - _GAP, tops.pop() - _GAP), "white")
    for cells, top in zip(rows, tops, strict=True):
        for column, cell in enumerate(cells):
            if cell:
                sheet.paste(cell, (column * step, top))

    def write(x: float, y: float, **properties: Any) -> None:
        place = x / sheet.width, 1 - y / sheet.height
        figure.text(*place, "", ha="center", rotation_mode="anchor").set(**properties)

    with styled():
        figure = Figure(figsize=(sheet.width / DPI, sheet.height / DPI))
        figure.add_artist(Bitmap(sheet))
        for column, title in enumerate(titles):
            shown = lettering([title], int(width / (points * _LETTER)))
            write(column * step + width / 2, -3 * _GAP, **shown, size=points)
        for name, top, height in zip(names, tops, heights, strict=True):
            shown = lettering(name, int(height / (_SMALL * _LETTER)))
            write(-3 * _GAP, top + height / 2, **shown, rotation=90, size=_SMALL, color="0.35")
    return figure
