"""PNG files that carry torchsal's mark: a text chunk that says what each was made from."""

import json
import os
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

_KEY = "torchsal"
_FORMAT = 1
_PNG_END = b"IEND\xaeB`\x82"

Mark = dict[str, Any]


def write_marked(picture: Image.Image, file: Path | BinaryIO, mark: Mark) -> None:
    """Save a PNG with `mark`, a JSON object, and a checksum of its pixels."""
    chunks = PngInfo()
    checksum = zlib.crc32(picture.tobytes())
    chunks.add_text(_KEY, json.dumps({"format": _FORMAT, **mark, "checksum": checksum}))
    # On photographs and maps, run lengths pack nearly as well as a full search for matches.
    picture.save(file, "PNG", pnginfo=chunks, compress_level=1, compress_type=zlib.Z_RLE)


def read_mark(path: Path) -> Mark | None:
    """The mark of a file that torchsal wrote; None for anything else, or nothing."""
    try:
        if path.suffix != ".png" or not path.is_file():
            return None
        with PngImageFile(path) as picture:
            mark = json.loads(picture.info[_KEY])
    except (OSError, SyntaxError, ValueError, KeyError):
        return None
    return mark if isinstance(mark, dict) and "format" in mark else None


def is_output(path: Path) -> bool:
    """Whether torchsal wrote this file."""
    return read_mark(path) is not None


def is_whole(path: Path) -> bool:
    """Whether a PNG has its end, which a power cut or a broken copy can take away."""
    with path.open("rb") as file:
        file.seek(-len(_PNG_END), os.SEEK_END)
        return file.read() == _PNG_END


def was_edited(path: Path, mark: Mark) -> bool:
    """Whether the pixels changed after they were marked: some editors keep text chunks."""
    try:
        with PngImageFile(path) as picture:
            return zlib.crc32(picture.tobytes()) != mark.get("checksum")
    except (OSError, SyntaxError):  # Damaged, not edited.
        return False
