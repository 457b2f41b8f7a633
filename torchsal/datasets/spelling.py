"""Which image a table means by a name that another machine, or a spreadsheet, has written."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from torchsal.datasets.base import listing
from torchsal.io import IMAGE_SUFFIXES

# Those of Windows, DOS and old Macs. None is guessed: one counts only if it spells an image's name.
_CODE_PAGES = (*(f"cp{n}" for n in (*range(1250, 1258), 874, 932, 936, 949, 950, 850)), "macroman")

Parts = tuple[str, ...]


class Finder:
    """Finds images by their paths, with more or fewer folders, and ever more loosely spelled."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._whole: dict[tuple[int, Parts], list[int]] = defaultdict(list)
        self._tails: dict[tuple[int, Parts], list[int]] = defaultdict(list)
        self._seen: dict[tuple[int, str], tuple[str, str]] = {}
        for index, name in enumerate(names):
            for level, parts in enumerate(_spellings(_parts(name))):
                self._whole[level, parts].append(index)
                for start in range(1, len(parts)):
                    self._tails[level, parts[start:]].append(index)

    def __call__(self, written: str) -> int | None:
        """The index of the image, if there is one. A `ValueError` if the meaning is in doubt."""
        for name in _decodings(written):
            parts = _parts(name)
            if found := next(filter(None, self._candidates(parts)), None):
                if len(found) > 1:
                    images = listing([self._names[index] for index in found])
                    raise ValueError(f"{name!r} could be any of {images}")
                self._check_namesakes(found[0], name, parts)
                return found[0]
        return None

    def _candidates(self, parts: Parts) -> Iterator[list[int] | None]:
        for start in range(len(parts)):
            for key in enumerate(_spellings(parts[start:])):
                yield self._whole.get(key)
                yield None if start else self._tails.get(key)

    def _check_namesakes(self, index: int, name: str, parts: Parts) -> None:
        """Refuse to merge practice/1.jpg with main/1.jpg, or 1.jpg with 1.png."""
        folder, suffix = "".join(parts[-2:-1]), _suffix(parts[-1])
        for trait, value in (
            ("folder", folder.casefold()),
            ("suffix", suffix.replace("jpeg", "jpg")),
        ):
            if value:
                usual, other = self._seen.setdefault((index, trait), (value, name))
                if value != usual:
                    raise ValueError(
                        f"{other!r} and {name!r} both fit only {self._names[index]}: "
                        "give them one name, or each its own image"
                    )


def _decodings(name: str) -> Iterator[str]:
    yield name
    for code_page in () if name.isascii() else _CODE_PAGES:
        with suppress(UnicodeError):
            yield name.encode(errors="surrogateescape").decode(code_page)


def _parts(name: str) -> Parts:
    path = unicodedata.normalize("NFC", name).replace("\\", "/")
    return PurePosixPath(path).parts


def _spellings(parts: Parts) -> list[Parts]:
    """As it is; in one case; without its extension; and a number without padding or decimals."""
    *folders, name = (part.casefold() for part in parts)
    stem = name.removesuffix(_suffix(name))
    number = re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", stem)
    return [parts, *((*folders, last) for last in (name, stem, number))]


def _suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix.lower()
    return suffix if suffix in IMAGE_SUFFIXES else ""
