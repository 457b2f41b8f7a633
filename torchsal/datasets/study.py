"""Anybody's eye-tracking study: a folder of images, and a table of their fixations."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from torchsal.datasets.base import listing, photographs
from torchsal.datasets.fixations import PointDataset
from torchsal.datasets.spelling import Finder
from torchsal.datasets.table import Rows, read_table

_TABLES = ("fixations.csv", "fixations.tsv", "fixations.txt")
_MANY = 100  # points, from which their spread tells of their units
_CORNER = 10  # pixels; and as many points at (0, 0) are no accident


class Fixations(PointDataset):
    """Any images, with a table that has a row of image, x and y for each fixation.

    The table may be as a spreadsheet or an eye tracker saved it. Images that it does not name are
    no part of the set. `notes()` counts them, and every row that is left out.

    `FixationDataset` describes the items, and `SaliencyDataset` the common arguments.

    Args:
        sigma: Of the density's Gaussian, in pixels; by default 3% of each image's longer side.
        origin: 0 if x and y are measured in pixels from the image's top left corner. 1 if that
            pixel's centre is (1, 1), as in MATLAB.

    Raises:
        FileNotFoundError: `root` has no such layout.
        ValueError: The meaning of a line is in doubt, or the points are not in the images' pixels.

    Example:
        >>> image, gaze = Fixations("data/fixations", sigma=2)[0]
        >>> int(gaze.fixations[0, 20, 30]), gaze.density.shape
        (1, torch.Size([1, 48, 64]))
    """

    layout = "images/<name>.<ext>, and fixations.csv with the columns image, x and y"

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        sigma: float | None = None,
        origin: int = 0,
        **transforms: Any,
    ) -> None:
        self._notes: list[str] = []
        super().__init__(root, origin, sigma, **transforms)
        self._check_units()

    def reading(self) -> str:
        return (
            f"the columns {', '.join(self._headings)} of {self._source.name}; {super().reading()}"
        )

    def notes(self) -> list[str]:
        return [f"fixations were read from {self.reading()}", *self._notes, *super().notes()]

    def _name(self, image: Path) -> str:
        return image.relative_to(self._top).as_posix()

    def _scan(self) -> list[Path]:
        self._top = self._folder("images")
        files = {
            f.name.lower(): f for home in (self._top.parent, self.root) for f in home.iterdir()
        }
        tables = [files[name] for name in _TABLES if name in files]
        if not tables or not (images := sorted(photographs(self._top))):
            raise self._not_found()
        self._source, self.truth_files = tables[0], tables[:1]
        self._headings, rows = read_table(self._source)
        names = list(map(self._name, images))
        points = self._by_image(rows, names)
        if unnamed := [name for index, name in enumerate(names) if index not in points]:
            self._left_out(len(unnamed), "image", "without rows", unnamed)
        self._written = self._without_lost([points[index] for index in sorted(points)])
        return [images[index] for index in sorted(points)]

    def _by_image(self, rows: dict[str, Rows], names: list[str]) -> dict[int, np.ndarray]:
        find, known, unknown = Finder(names), defaultdict(list), {}
        for name, (line, points) in rows.items():
            try:
                index = find(name)
            except ValueError as error:
                raise ValueError(f"{self._source}: line {line}: {error}") from None
            if index is None:
                unknown[f"{name!r} (line {line})"] = len(points)
            else:
                known[index].append(points)
        if not known:
            found = f"it names {listing(list(unknown), 3)}" if unknown else "it has no rows"
            raise ValueError(
                f"{self._source} names no image in {self._top}, such as {names[0]}: {found}"
            )
        if unknown:
            self._left_out(sum(unknown.values()), "row", "for unknown images", list(unknown))
        return {index: np.concatenate(parts) for index, parts in known.items()}

    def _without_lost(self, groups: list[np.ndarray]) -> list[np.ndarray]:
        """Less the samples that a tracker lost: it leaves them empty, or writes (0, 0)."""
        points = np.concatenate(groups)
        zeros = int((points == 0).all(1).sum())
        nearby = (np.abs(points) < _CORNER).all(1).sum() - zeros
        zeros_are_lost = zeros >= max(_CORNER, nearby)
        if missing := int(np.isnan(points).any(1).sum()):
            self._left_out(missing, "row", "without x or y")
        if zeros_are_lost:
            self._left_out(zeros, "row", "at (0, 0), which trackers write for a lost sample")
        kept = [g[~(np.isnan(g).any(1) | (zeros_are_lost & (g == 0).all(1)))] for g in groups]
        repeats = sum((group[1:] == group[:-1]).all(1).sum() for group in kept)
        if 2 * repeats > sum(map(len, kept)):
            self._notes.append(
                f"{repeats} rows repeat the point before them, as samples of one fixation do; "
                "each counts as a fixation"
            )
        return kept

    def _left_out(self, count: int, thing: str, why: str, names: Sequence[str] = ()) -> None:
        which = f": {listing(names)}" if names else ""
        self._notes.append(f"left out {count} {thing}{'s' * (count > 1)} {why}{which}")

    def _check_units(self) -> None:
        points = np.concatenate(self._written)
        if not len(points):
            raise ValueError(f"{self._source} has no row with both x and y for these images")
        tiny = points[(np.abs(points) <= 1).all(1)]
        if 2 * len(tiny) > len(points) and (tiny % 1).any():
            raise ValueError(
                f"{self._source}: most x and y are within 1 of 0, like shares of a side: "
                "multiply them by the image's width and height"
            )
        if len(points) < _MANY or not self._sizes:
            return
        if 3 * (outside := sum(self._outside.values())) > 2 * len(points):
            raise ValueError(
                f"{self._source}: {outside} of {len(points)} fixations lie outside their image: "
                "x and y must be in the image's pixels, not the screen's, from its top left corner"
            )
        if 5 * outside > len(points):
            self._notes.append("many fixations lie outside: are x and y the screen's, or swapped?")
        reach = np.concatenate([self.points(i) / size[::-1] for i, size in self._sizes.items()])
        if len(reach) and (reach < 0.5).all(1).mean() > 0.95:
            self._notes.append(
                "nearly all fixations lie in their image's top left quarter: "
                "are x and y in percent, or were the images shown smaller?"
            )
