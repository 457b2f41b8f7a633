"""The kinds of file that torchsal writes, and how each shows that it is torchsal's."""

import hashlib
import json
import os
import zlib
from abc import ABC, abstractmethod
from io import BytesIO
from pathlib import Path
from typing import Any, Generic, TypeVar

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

Content = TypeVar("Content")

#: A JSON object that says what a file was made from.
Mark = dict[str, Any]


class Writer(ABC, Generic[Content]):
    """One kind of file. A writer makes and judges bytes; only `store` puts them on disk."""

    @abstractmethod
    def encode(self, content: Content, mark: Mark) -> bytes:
        """The file's bytes, with the mark in them if they have room for it."""

    @abstractmethod
    def read_mark(self, path: Path) -> Mark | None:
        """The mark of a regular file; None unless this writer made it."""

    def announce(self, path: Path, encoded: bytes) -> None:
        """Record elsewhere, before they appear, what the bytes cannot say themselves."""

    def is_whole(self, path: Path) -> bool:
        """Whether a marked file has its end, which a power cut or a broken copy can take away."""
        return True

    def was_edited(self, path: Path, mark: Mark) -> bool:
        """Whether somebody changed a file and left its mark on."""
        return False


class Png(Writer[Image.Image]):
    """A picture, with its mark and a checksum of its pixels in a text chunk."""

    _KEY = "torchsal"
    # 2 added the digest of the source's bytes, and holds the recipe as an object.
    _FORMAT = 2
    _END = b"IEND\xaeB`\x82"

    def encode(self, content: Image.Image, mark: Mark) -> bytes:
        chunks, file = PngInfo(), BytesIO()
        mark = {"format": self._FORMAT, **mark, "checksum": _checksum(content)}
        chunks.add_text(self._KEY, json.dumps(mark))
        # On photographs and maps, run lengths pack nearly as well as a full search for matches.
        content.save(file, "PNG", pnginfo=chunks, compress_level=1, compress_type=zlib.Z_RLE)
        return file.getvalue()

    def read_mark(self, path: Path) -> Mark | None:
        if path.suffix != ".png":
            return None
        try:
            with PngImageFile(path) as picture:
                mark = json.loads(picture.info[self._KEY])
        except (OSError, SyntaxError, ValueError, KeyError):
            return None
        return mark if isinstance(mark, dict) and "format" in mark else None

    def is_whole(self, path: Path) -> bool:
        with path.open("rb") as file:
            file.seek(-len(self._END), os.SEEK_END)
            return file.read() == self._END

    def was_edited(self, path: Path, mark: Mark) -> bool:
        try:
            with PngImageFile(path) as picture:
                return _checksum(picture) != mark.get("checksum")
        except (OSError, SyntaxError):  # Damaged, not edited.
            return False


class Log(Writer[list[str]]):
    """Lines of text under a first line that is their mark."""

    def __init__(self, header: str) -> None:
        self._header = f"{header}\n".encode()

    def encode(self, content: list[str], mark: Mark) -> bytes:
        return self._header + "".join(f"{line}\n" for line in content).encode()

    def read_mark(self, path: Path) -> Mark | None:
        with path.open("rb") as file:
            return {} if file.read(len(self._header)) == self._header else None


class Ledgered(Writer[bytes]):
    """Bytes with no room for a mark. A hidden file beside them lists the digests of all such."""

    _LEDGER = ".torchsal-written"

    def encode(self, content: bytes, mark: Mark) -> bytes:
        return content

    def announce(self, path: Path, encoded: bytes) -> None:
        with path.with_name(self._LEDGER).open("ab") as ledger:
            ledger.write(_digest(encoded) + b"\n")

    def read_mark(self, path: Path) -> Mark | None:
        ledger = path.with_name(self._LEDGER)
        return {} if ledger.exists() and _digest(path.read_bytes()) in ledger.read_bytes() else None


PNG, LEDGERED = Png(), Ledgered()


def _checksum(picture: Image.Image) -> int:
    return zlib.crc32(picture.tobytes())


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
