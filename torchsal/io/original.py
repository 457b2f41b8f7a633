"""An image file's own pixels, in its own colour space, and what a copy of them should keep."""

import contextlib
import dataclasses
import math
import struct
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from torch import Tensor

from torchsal.detectors.pictures import shown, to_picture, to_tensor, turn_upright
from torchsal.io import decode, deep
from torchsal.io.credits import Credits

#: A box filter shrinks a large picture first, and leaves it this many times as large as it is
#: needed, or up to twice that.
RESERVE = 2

_SPACES = {"L": b"GRAY", "LA": b"GRAY", "RGB": b"RGB ", "RGBA": b"RGB ", "CMYK": b"CMYK"}
_SIDEWAYS = (5, 6, 7, 8)
_CENTIMETRES = 3  # EXIF's code for that unit


@dataclasses.dataclass(frozen=True)
class Picture:
    """What goes into an image file."""

    pixels: Image.Image  # upright, in mode L, LA, RGB, RGBA or CMYK
    profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    credits: Credits = Credits({}, {}, {}, {})  # noqa: RUF009
    words: np.ndarray | None = None  # the same pixels as (H, W, C) uint16, if they have 16 bits

    def cropped(self, left: int, top: int, right: int, bottom: int) -> "Picture":
        words = None if self.words is None else self.words[top:bottom, left:right]
        pixels = self.pixels.crop((left, top, right, bottom))
        return dataclasses.replace(self, pixels=pixels, words=words)

    def showing(self, pixels: Image.Image) -> "Picture":
        """With other pixels of the same colour space."""
        return dataclasses.replace(self, pixels=pixels, words=None)

    def in_modes(self, modes: Collection[str]) -> "Picture":
        """In one of these modes, which include RGB. It keeps its colour space if one of them has
        that, or else is converted to sRGB. Transparency that none can hold is put on white."""
        pixels, mode = self.pixels, self.pixels.mode
        if mode in modes:
            return self
        if mode.endswith("A") and mode[:-1] in modes:
            white = Image.new(mode[:-1], pixels.size, "white")
            white.paste(pixels.convert(white.mode), mask=pixels)
            return self.showing(white)
        pixels = pixels.copy()
        pixels.info = {"icc_profile": self.profile}
        pixels = shown(pixels, False, True)
        pixels = pixels.convert("RGBA" if pixels.mode == "RGBA" else "RGB")
        return dataclasses.replace(self.showing(pixels), profile=None)


class Original(NamedTuple):
    """A file, decoded once for a detector and for a copy."""

    image: Tensor  # as `read_image` gives it with `keep_alpha`
    size: tuple[int, int] = (0, 0)  # the upright height and width, before any shrinking
    picture: Picture = Picture(Image.new("L", (0, 0)))  # of the size of `image`


def read_original(path: Path, max_size: int | None = None, scale: float = 1) -> Original:
    """Raises as `read_image`.

    Args:
        max_size: Shrink a larger image so that this is its longer side.
        scale: Or say what share of each side is needed at least, and let it shrink as is quickest.
    """
    with decode.opened(path) as file:
        source = decode.load(file)
        stored = decode.stored_picture(source, file)
        size, asked = stored.size, decode.turn_of(source)
        pixels = _decoded(stored, max_size, scale)
        # Pillow turns a TIFF itself as it loads it, and then no turn is left.
        is_whole, turn = pixels.size == size, decode.turn_of(source)
        pixels = turn_upright(pixels, turn)
        image = to_tensor(shown(pixels, False, True))
        if pixels.mode == "F":
            pixels = to_picture(image[:1])
        if isinstance(source, deep.Samples):
            described, profile = _described(file), source.profile
            words = _words(source, pixels.mode) if is_whole else None
        else:
            described, profile, words = source, source.info.get("icc_profile"), None
        credits, dpi = Credits.of(described), _dpi(described)
    if profile and profile[16:20] != _SPACES[pixels.mode]:  # A viewer would ignore it.
        profile = None
    dpi = dpi[::-1] if dpi and asked in _SIDEWAYS else dpi
    size = size if turn in _SIDEWAYS else size[::-1]
    return Original(image, size, Picture(pixels, profile, dpi, credits, words))


def _decoded(image: Image.Image, max_size: int | None, scale: float) -> Image.Image:
    whole, shrunk = image.size, decode.shrunk(image.size, max_size)
    width, height = (math.ceil(side * scale) for side in shrunk)
    # The draft of a HEIC file would be its embedded preview.
    if (width, height) != whole and isinstance(image, JpegImageFile):
        image.draft(None, (width, height))
    image = _plain(image)
    if shrunk != whole:
        return image.resize(shrunk, Image.Resampling.LANCZOS)
    factor = min(image.width // width, image.height // height) // RESERVE
    return image.reduce(factor) if factor > 1 else image


def _plain(image: Image.Image) -> Image.Image:
    """Without a palette or a colour that stands for transparency."""
    image.load()
    if image.mode in ("F", "CMYK"):
        return image
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" if image.has_transparency_data else ""
    return image if image.mode == mode else image.convert(mode)


def _described(file: BinaryIO) -> Image.Image:
    """A deep file's metadata."""
    try:
        return decode.open_picture(file)
    except Image.UnidentifiedImageError:  # A TIFF of an unusual layout. Its tags are EXIF's.
        blank = Image.new("L", (0, 0))
        with contextlib.suppress(SyntaxError, struct.error):
            file.seek(0)
            (tags := blank.getexif()).load_from_fp(file)
            blank.info["xmp"] = tags.get(ExifTags.Base.XMLPacket)
        return blank


def _dpi(image: Image.Image) -> tuple[float, float] | None:
    with contextlib.suppress(Exception):  # There is none, or the EXIF block is damaged.
        exif, tags = image.getexif(), ExifTags.Base
        unit = 2.54 if exif.get(tags.ResolutionUnit) == _CENTIMETRES else 1
        across, down = map(
            float,
            image.info.get("dpi") or (exif[tags.XResolution] * unit, exif[tags.YResolution] * unit),
        )
        if 1 < across < 2**16 and 1 < down < 2**16:  # 1 stands for none; JPEG has 16 bits for it.
            return across, down
    return None


def _words(samples: deep.Samples, mode: str) -> np.ndarray | None:
    """The upright samples, if a 16-bit PNG can hold them as they are."""
    is_usual = not (samples.inverted or samples.premultiplied or mode == "CMYK")
    if not (is_usual and samples.bits == 16 and samples.colors.dtype == np.uint16):
        return None
    planes: list[Any] = [*np.moveaxis(samples.colors, 2, 0), samples.alpha][: len(mode)]
    upright = (turn_upright(Image.fromarray(plane), samples.orientation) for plane in planes)
    return np.dstack(list(map(np.asarray, upright)))
