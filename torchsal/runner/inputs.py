"""The images of a job, from a file, a folder or a list."""

import codecs
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from torchsal.io import find_images, is_output, output_names
from torchsal.runner.report import Failure


class Task(NamedTuple):
    """An image and its output, relative to the input and the output folder."""

    image: Path
    output: Path


class Inputs:
    """A job's tasks, each once and in an order that depends on their names alone.

    The names are sorted in a temporary database on disk, so memory does not grow with their number.

    Args:
        source: An image or a folder.
        listing: Lines that name the images in the folder to take. By default it is searched.
        suffix: Of the outputs.
    """

    def __init__(
        self, source: Path, listing: Iterable[bytes] | None = None, suffix: str = ".png"
    ) -> None:
        self._suffix = suffix
        self.root = source if source.is_dir() else source.parent
        self.failures: list[Failure] = []
        if listing is not None:
            names = self._listed(listing)
        elif source.is_dir():
            names = self._found()
        else:
            names = iter([source.name])
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE images (family, name, PRIMARY KEY (family, name)) WITHOUT ROWID"
        )
        rows = ((os.fsencode(_family(name)), os.fsencode(name)) for name in names)
        try:
            added = self._database.executemany("INSERT OR IGNORE INTO images VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot sort the file names in the temporary folder: {error}") from error
        self._count = added.rowcount

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Task]:
        rows = self._database.execute("SELECT family, name FROM images ORDER BY family, name")
        for _, family in itertools.groupby(rows, itemgetter(0)):
            images = [Path(os.fsdecode(name)) for _, name in family]
            yield from map(Task, images, output_names(images, self._suffix))

    def __contains__(self, image: Path) -> bool:
        row = os.fsencode(_family(str(image))), os.fsencode(image)
        query = "SELECT 1 FROM images WHERE family = ? AND name = ?"
        return self._database.execute(query, row).fetchone() is not None

    def close(self) -> None:
        self._database.close()

    def _found(self) -> Iterator[str]:
        def note(error: OSError) -> None:
            self.failures.append(Failure.of(os.path.relpath(error.filename, self.root), error))

        for path in find_images(self.root, on_error=note):
            if not is_output(path):
                yield str(path.relative_to(self.root))

    def _listed(self, listing: Iterable[bytes]) -> Iterator[str]:
        # Entries are judged by their spelling, so that IN may hold links to images elsewhere.
        roots = (Path(os.path.normpath(self.root.absolute())), self.root.resolve())
        for entry in map(self._as_meant, _lines(listing)):
            path = Path(os.path.normpath(roots[0] / entry))
            if root := next((root for root in roots if path.parent.is_relative_to(root)), None):
                yield str(path.relative_to(root))
            else:
                self.failures.append(Failure(entry, f"not inside {self.root}"))

    def _as_meant(self, line: str) -> str:
        """Less the spaces and quotes that spreadsheets and shells add, unless a file has them."""
        if os.path.lexists(self.root / line):
            return line
        name = line.strip()
        if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'":
            name = name[1:-1].replace(name[0] * 2, name[0])
        return name if os.path.lexists(self.root / name) else name.replace("\\", "/")


def _lines(listing: Iterable[bytes]) -> Iterator[str]:
    for line in itertools.chain.from_iterable(map(bytes.splitlines, listing)):
        if b"\0" in line:
            raise OSError(
                "the list of files holds null bytes, as UTF-16 does: "
                "save it as UTF-8, one name a line"
            )
        if (name := os.fsdecode(line.removeprefix(codecs.BOM_UTF8))).strip():
            yield name


def _family(name: str) -> str:
    """The path up to the file name's first dot. Only images that share it can clash."""
    folder, file = os.path.split(name.casefold())
    return f"{folder}/{file.partition('.')[0]}"
