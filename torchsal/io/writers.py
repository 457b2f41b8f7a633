"""The kinds of file that torchsal writes, and how each shows that it is torchsal's."""

import dataclasses
import hashlib
import json
import os
import re
import zlib
from abc import ABC, abstractmethod
from io import BytesIO
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, TypeVar

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from torchsal.io import encode
from torchsal.io.original import Picture

Content = TypeVar("Content")

#: A JSON object that says what a file was made from.
Mark = dict[str, Any]
#: A file's bytes, or an open file that has them.
Encoded = bytes | IO[bytes]

LEDGER = ".torchsal-written"

_KEY = "torchsal"
# 2 added the digest of the source's bytes, and holds the recipe as an object.
_FORMAT = 2


class Writer(ABC, Generic[Content]):
    """One kind of file. A writer makes and judges bytes; only `store` puts them on disk."""

    suffix: ClassVar[str] = ""
    made_from: ClassVar[str] = "picture"

    @abstractmethod
    def encode(self, content: Content, mark: Mark) -> Encoded:
        """The file's bytes, with the mark in them if they have room for it."""

    @abstractmethod
    def read_mark(self, path: Path) -> Mark | None:
        """The mark of a regular file; None unless this writer made it."""

    def announce(self, path: Path, encoded: Any) -> None:
        """Record elsewhere, before they appear, what the bytes cannot say themselves."""

    def is_whole(self, path: Path, mark: Mark) -> bool:
        """Whether a marked file has its end, which a power cut or a broken copy can take away."""
        return True

    def was_edited(self, path: Path, mark: Mark) -> bool:
        """Whether somebody changed a file and left its mark on."""
        return False


class Png(Writer[Picture | Image.Image]):
    """A picture, with its mark and a checksum of its pixels in a text chunk."""

    suffix = ".png"
    _END = b"IEND\xaeB`\x82"

    def encode(self, content: Picture | Image.Image, mark: Mark) -> bytes:
        picture = content if isinstance(content, Picture) else Picture(content)
        picture = picture.in_modes(("L", "LA", "RGB", "RGBA"))
        # The checksum is of the pixels as Pillow will read them.
        is_deep = picture.words is not None
        pixels = PngImageFile(BytesIO(encode.png(picture, {}))) if is_deep else picture.pixels
        mark = {"format": _FORMAT, **mark, "checksum": _checksum(pixels)}
        return encode.png(picture, {_KEY: json.dumps(mark)})

    def read_mark(self, path: Path) -> Mark | None:
        try:
            with PngImageFile(path) as picture:
                mark = json.loads(picture.info[_KEY])
        except (OSError, SyntaxError, ValueError, KeyError):
            return None
        return mark if isinstance(mark, dict) and "format" in mark else None

    def is_whole(self, path: Path, mark: Mark) -> bool:
        return _tail(path).endswith(self._END)

    def was_edited(self, path: Path, mark: Mark) -> bool:
        try:
            with PngImageFile(path) as picture:
                return _checksum(picture) != mark.get("checksum")
        except (OSError, SyntaxError):  # Damaged, not edited.
            return False


class Sealed(Writer[Content]):
    """A file with its mark near its start, as a member of JSON.

    The mark's seal is the checksum and the length of the file, taken with zeros in its own place.
    """

    _OPENING = f'"{_KEY}": '.encode()
    _BLANK = b"00000000-0000000000"
    _REACH = 2**15

    @abstractmethod
    def _encode(self, content: Content, note: bytes) -> bytes:
        """The file's bytes, with the note among the first."""

    def _has_end(self, path: Path) -> bool:
        """Whether a file that became shorter was edited, rather than cut off."""
        return False

    def encode(self, content: Content, mark: Mark) -> bytes:
        text = json.dumps({"format": _FORMAT, "seal": self._BLANK.decode(), **mark})
        blank = self._encode(content, self._OPENING + text.encode())
        return blank.replace(self._BLANK, _seal(blank), 1)

    def read_mark(self, path: Path) -> Mark | None:
        with path.open("rb") as file:
            note = file.read(self._REACH).partition(self._OPENING)[2]
        if not note:
            return None
        try:
            mark, _ = json.JSONDecoder().raw_decode(note.decode("latin-1"))
            return mark if re.fullmatch("[0-9a-f]+-[0-9a-f]+", mark["seal"]) else None
        except (ValueError, TypeError, KeyError):
            return None

    def is_whole(self, path: Path, mark: Mark) -> bool:
        return path.stat().st_size >= int(mark["seal"].split("-")[1], 16) or self._has_end(path)

    def was_edited(self, path: Path, mark: Mark) -> bool:
        seal = mark["seal"].encode()
        is_intact = _seal(path.read_bytes().replace(seal, self._BLANK, 1)) == seal
        return not is_intact and self.is_whole(path, mark)


@dataclasses.dataclass(frozen=True)
class Jpeg(Sealed[Picture]):
    suffix = ".jpg"
    quality: int

    def _encode(self, content: Picture, note: bytes) -> bytes:
        return encode.jpeg(content, self.quality, note)

    def _has_end(self, path: Path) -> bool:
        return _tail(path).endswith(b"\xff\xd9")


@dataclasses.dataclass(frozen=True)
class WebP(Sealed[Picture]):
    suffix = ".webp"
    quality: int | None  # None is lossless

    def _encode(self, content: Picture, note: bytes) -> bytes:
        return encode.webp(content, self.quality, note)

    def _has_end(self, path: Path) -> bool:
        with path.open("rb") as file:
            return 8 + int.from_bytes(file.read(8)[4:], "little") <= path.stat().st_size


class Npy(Sealed[np.ndarray]):
    """An array for `numpy.load`. Its header is Python's syntax, and the mark a comment in that."""

    suffix = ".npy"

    def _encode(self, content: np.ndarray, note: bytes) -> bytes:
        fields = {"descr": content.dtype.str, "fortran_order": False, "shape": content.shape}
        magic, header = np.lib.format.magic(1, 0), f"{fields} # ".encode() + note
        header += b" " * (-(len(magic) + len(header) + 3) % 64) + b"\n"
        return magic + len(header).to_bytes(2, "little") + header + content.tobytes()


class Json(Sealed[dict[str, Any]]):
    """An object with a member on each line. The first is the mark."""

    suffix = ".json"

    def _encode(self, content: dict[str, Any], note: bytes) -> bytes:
        members = (json.dumps({key: value})[1:-1].encode() for key, value in content.items())
        return b"{\n%b\n}\n" % b",\n".join([note, *members])

    def _has_end(self, path: Path) -> bool:
        try:
            json.loads(path.read_bytes())
        except ValueError:  # Which may be a slip of the hand.
            return _tail(path).rstrip().endswith(b"\n}")
        return True


@dataclasses.dataclass(frozen=True)
class Movie(Writer[IO[bytes]]):
    """A finished video in an open file. The mark goes at its end, in a block that players skip.

    An editor drops that block, as it would not drop a tag, and a change in place breaks its seal.
    """

    made_from = "video"
    is_matroska: bool

    def encode(self, content: IO[bytes], mark: Mark) -> IO[bytes]:
        length = content.seek(0, os.SEEK_END)
        mark = {"format": _FORMAT, "seal": [self._checksum(content, length), length], **mark}
        note = json.dumps({_KEY: mark}).encode()
        void, free = b"\xec\x01" + len(note).to_bytes(7), (8 + len(note)).to_bytes(4) + b"free"
        content.write((void if self.is_matroska else free) + note)
        return content

    def read_mark(self, path: Path) -> Mark | None:
        note = re.search(
            rb'{"torchsal": {"format": \d+, "seal": \[\d+, \d+].*\Z', _tail(path, 2**15)
        )
        try:
            return json.loads(note[0])[_KEY] if note else None
        except ValueError:
            return None

    def was_edited(self, path: Path, mark: Mark) -> bool:
        checksum, length = mark["seal"]
        with path.open("rb") as file:
            return self._checksum(file, length) != checksum

    @staticmethod
    def _checksum(file: IO[bytes], length: int, block: int = 2**20) -> int:
        checksum = file.seek(0)
        for start in range(0, length, block):
            checksum = zlib.crc32(file.read(min(block, length - start)), checksum)
        return checksum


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

    def encode(self, content: bytes, mark: Mark) -> bytes:
        return content

    def announce(self, path: Path, encoded: bytes) -> None:
        with path.with_name(LEDGER).open("ab") as ledger:
            ledger.write(_digest(encoded) + b"\n")

    def read_mark(self, path: Path) -> Mark | None:
        ledger = path.with_name(LEDGER)
        return {} if ledger.exists() and _digest(path.read_bytes()) in ledger.read_bytes() else None


PNG, NPY, JSON, LEDGERED = Png(), Npy(), Json(), Ledgered()

#: By suffix, a writer that knows torchsal's pictures, whatever their quality.
PICTURES: dict[str, Writer[Any]] = {
    ".png": PNG,
    ".jpg": Jpeg(100),
    ".jpeg": Jpeg(100),
    ".webp": WebP(None),
}


def _tail(path: Path, length: int = 256) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - length))
        return file.read()


def _seal(content: bytes) -> bytes:
    return b"%08x-%010x" % (zlib.crc32(content), len(content))


def _checksum(picture: Image.Image) -> int:
    return zlib.crc32(picture.tobytes())


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
