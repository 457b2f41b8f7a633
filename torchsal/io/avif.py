"""An AVIF file's crop box, which Pillow ignores (ISO/IEC 14496-12, the clean aperture)."""

import re
import struct
from typing import BinaryIO


def crop_box(file: BinaryIO, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """The left, top, right and bottom of what a viewer shows of a stored picture of this size."""
    file.seek(0)
    content = file.read()
    start = content.find(b"ipco")
    properties = content[start : start + int.from_bytes(content[start - 4 : start])]
    boxes = set(re.findall(rb"\0\0\0\x28clap(.{32})", properties, re.DOTALL))
    if not boxes:
        return None
    if len(boxes) > 1:
        raise ValueError("an AVIF file with several crop boxes is not supported")
    numbers = struct.unpack(">8i", boxes.pop())
    width, height, across, down = (numbers[at] / numbers[at + 1] for at in range(0, 8, 2))
    left, top = round(across + (size[0] - width) / 2), round(down + (size[1] - height) / 2)
    right, bottom = left + round(width), top + round(height)
    if not (0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]):
        raise ValueError("the AVIF file's crop box lies outside its picture")
    return left, top, right, bottom
