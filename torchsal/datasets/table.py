"""A table of image, x and y, as spreadsheets and eye trackers save it."""

import csv
import itertools
import json
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

# Headings, in lower case and without marks or a unit of pixels. The first that a table has is read.
_IMAGES = (
    *("image", "imagename", "imagefile", "imagefilename", "imagepath", "img", "picture"),
    *("stimulus", "stimulusname", "stimuliname", "medianame", "presentedmedianame"),
    *("filename", "file", "imageid"),
)
_COORDINATES = (
    *("{}", "fix{}", "fixation{}", "fixationpoint{}mcs", "fixationpoint{}", "fixationposition{}"),
    *("currentfix{}", "{}pos", "pos{}", "gaze{}"),
)
_ORNAMENTS = re.compile(r"""[\s\ufeff_.#"'()\[\]-]|px\b|pixels?\b""")
_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE = 200  # of a tracker's own remarks, before the headings
_MISSING = frozenset({"", ".", "-", "--", "na", "n/a", "#n/a", "#nv", "<na>", "null", "none"})
_THOUSANDS = re.compile(r"\s*-?[1-9][.,]\d{3}\s*")


class Rows(NamedTuple):
    """Those of one image."""

    line: int  # of the first
    points: np.ndarray  # (N, 2) x and y; NaN where a sample is missing


class Table(NamedTuple):
    headings: tuple[str, ...]  # of the columns that were read as image, x and y
    rows: dict[str, Rows]  # by the image's name as written; bytes that are no UTF-8 as surrogates


def read_table(path: Path) -> Table:
    """Raises a `ValueError` with the line, wherever the meaning of a row is in doubt."""
    with path.open("rb") as binary:
        encoding = json.detect_encoding(binary.read(4))  # Which of the UTFs.
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            return _Reader(file).table()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


class _Reader:
    def __init__(self, file: TextIO) -> None:
        self._above, self._separator, self._headings = _find_headings(file)
        self._file, self._line = file, self._above
        # By decimal mark: the numbers that have it, and those that may be thousands, like 1,024.
        self._marked, self._grouped = {".": 0, ",": 0}, Counter[str]()
        self._first_grouped: dict[str, str] = {}

    def table(self) -> Table:
        lines: dict[str, int] = {}
        values: dict[str, array[float]] = {}
        try:
            for name, point in self._points():
                if name not in values:
                    lines[name], values[name] = self._line, array("d")
                values[name].extend(point)
        except csv.Error as error:
            raise ValueError(f"line {self._line}: a quote is out of place ({error})") from error
        for mark, count in self._grouped.items():
            if 2 * count > self._marked[mark]:
                raise ValueError(
                    f"{self._first_grouped[mark]} could be in thousands, or have three decimals: "
                    "save the numbers without a thousands separator"
                )
        rows = {
            name: Rows(lines[name], np.frombuffer(values[name]).reshape(-1, 2)) for name in lines
        }
        return Table(tuple(self._headings[i].strip() for i in _columns(self._headings)), rows)

    def _points(self) -> Iterator[tuple[str, tuple[float, float]]]:
        rows = csv.reader(self._file, delimiter=self._separator, skipinitialspace=True, strict=True)
        (image, x, y), width = _columns(self._headings), len(self._headings)
        self._line += 1
        for row in rows:
            try:
                if len(row) > width and _width(row) > width:
                    raise ValueError(
                        f"it has {_width(row)} cells under {width} headings; "
                        f"a {self._separator!r} within a number or a name needs quotes around it"
                    )
                point = self._number(row[x]), self._number(row[y])
                if name := row[image].strip():
                    yield name, point
                elif not math.isnan(sum(point)):  # As under a merged cell.
                    raise ValueError("it has a point, but names no image")
            except (IndexError, ValueError) as error:
                if columns := _columns(row):  # Several files in one.
                    (image, x, y), width = columns, len(row)
                elif _width(row) and not row[0].lstrip("\ufeff").startswith(("#", "sep=")):
                    short = f"it has only {len(row)} of {width} cells"
                    cause = short if isinstance(error, IndexError) else error
                    raise ValueError(f"line {self._line}: {cause}") from None
            self._line = self._above + rows.line_num + 1

    def _number(self, cell: str) -> float:
        text = cell.replace(",", ".")
        try:
            value = float(text)
        except ValueError:
            if cell.strip().lower() in _MISSING:
                return math.nan
            hint = "; save it without a thousands separator" * (text.count(".") > 1)
            raise ValueError(f"{cell[:40]!r} is not a number{hint}") from None
        if "." in text:
            mark = "," if "," in cell else "."
            self._marked[mark] += 1
            if -10 < value < 10 and _THOUSANDS.fullmatch(cell):
                self._grouped[mark] += 1
                self._first_grouped.setdefault(mark, f"line {self._line}: {cell!r}")
        return value


def _find_headings(file: TextIO) -> tuple[int, str, list[str]]:
    """Read up to the line that names the three columns: its number, separator and cells."""
    separators, first = _SEPARATORS, ""
    for number, line in enumerate(itertools.islice(file, _MOST_LINES_ABOVE), 1):
        if declared := re.match(r'"?sep=(.)', line, re.IGNORECASE):
            separators = declared[1] + _SEPARATORS
            continue
        first = first or line.strip()
        for separator in [mark for mark in separators if mark in line] or " ":
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                cells = cells[1:] if separator == " " and cells[:1] == ["#"] else cells
                if _columns(cells):
                    return number, separator, cells
    if first.startswith(("PK\x03\x04", "\udcd0\udccf")):
        raise ValueError("this is a workbook under another name: save it as CSV")
    found = f"they begin with {first[:200]!r}" if first else "they are blank"
    raise ValueError(f"the first lines lack the headings image, x and y; {found}")


def _columns(cells: Sequence[str]) -> tuple[int, ...]:
    """Where image, x and y are, if these cells are headings."""
    keys = [_ORNAMENTS.sub("", cell.lower()) for cell in cells]
    image = next((key for key in _IMAGES if key in keys), None)
    for pattern in _COORDINATES if image else ():
        wanted = str(image), pattern.format("x"), pattern.format("y")
        if all(key in keys for key in wanted):
            if twice := [key for key in wanted if keys.count(key) > 1]:
                raise ValueError(f"several columns are headed {twice[0]}: rename all but one")
            return tuple(map(keys.index, wanted))
    return ()


def _width(cells: Sequence[str]) -> int:
    """The number of cells, less empty ones at the end."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)
