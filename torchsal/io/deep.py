"""Images of more than 8 bits a sample, which Pillow truncates, wraps round or does not know."""

from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from PIL import Image

from torchsal.detectors.pictures import orientation, unit_range
from torchsal.ops.maps import to_bytes

_TIFF_HEADS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CODESTREAM = b"\xff\x4f\xff\x51"  # JPEG 2000; the first component's depth is 42 bytes on
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5


class Samples(NamedTuple):
    """A file's numbers as they are stored."""

    colors: np.ndarray  # (H, W, 1 or 3), or 4 for CMYK
    alpha: np.ndarray | None
    bits: int
    profile: bytes | None
    orientation: int
    inverted: bool = False
    premultiplied: bool = False

    def picture(self) -> Image.Image:
        """Opaque grey as mode F in [0, 1], and all else at 8 bits."""
        levels = unit_range(self.colors, self.bits)
        levels = 1 - levels if self.inverted else levels
        mode = {1: "L", 3: "RGB", 4: "CMYK"}[levels.shape[2]]
        if self.alpha is not None and mode != "CMYK":
            alpha = unit_range(self.alpha, self.bits)
            if alpha.min() < 1:
                levels = np.dstack([levels, alpha])
                mode += "a" if self.premultiplied else "A"
        if mode == "L":
            return Image.fromarray(levels[..., 0])
        content = to_bytes(torch.from_numpy(levels)).numpy().tobytes()
        picture = Image.frombytes(mode, levels.shape[1::-1], content)
        picture.info["icc_profile"] = self.profile
        return picture.convert(mode.upper()) if self.premultiplied else picture


def samples(image: Image.Image, file: BinaryIO) -> Samples | None:
    """Those of an opened PNG, JPEG 2000, PPM or HEIF file, if it is deep."""
    if image.format in ("PPM", "HEIF") and image.mode[0] in "IF":
        return Samples(np.asarray(image)[..., None], None, 16, None, 1)
    if image.format not in ("PNG", "JPEG2000"):
        return None
    file.seek(0)
    if image.format == "PNG":
        bits = file.read(25)[24]
    else:
        bits = (file.read().partition(_CODESTREAM)[2][38] & 0x7F) + 1
    if bits <= 8:
        return None
    import imagecodecs

    file.seek(0)
    decode: Any = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
    values = np.atleast_3d(decode(file.read()))
    has_alpha = values.shape[2] % 2 == 0 and image.mode != "CMYK"
    colors, alpha = (values[..., :-1], values[..., -1]) if has_alpha else (values, None)
    return Samples(colors, alpha, bits, image.info.get("icc_profile"), orientation(image))


def tiff_size(file: BinaryIO) -> tuple[int, int] | None:
    """The upright height and width, if this is a TIFF file."""
    if (page := _first_page(file)) is None:
        return None
    size = page.imagelength, page.imagewidth
    return size[::-1] if page.tags.valueof("Orientation", 1) > 4 else size


def tiff_samples(file: BinaryIO) -> Samples | None:
    """Those of a TIFF file, if it is deep or signed."""
    page = _first_page(file)
    if page is None or (np.max(page.bitspersample) <= 8 and page.sampleformat == 1):
        return None
    count = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _CMYK: 4}.get(page.photometric)
    if not count or page.dtype is None or page.dtype.kind not in "uif":
        kind = getattr(page.photometric, "name", page.photometric)
        raise ValueError(f"a TIFF of {page.dtype} samples in {kind} colour is not supported")
    # Its axes are planes, depth, height, width and interleaved samples; one of the ends is 1.
    values = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    values = np.moveaxis(values, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    extra = page.extrasamples[0] if page.extrasamples else 0
    return Samples(
        values[..., :count],
        values[..., count] if extra else None,
        page.bitspersample,
        page.iccprofile,
        page.tags.valueof("Orientation", 1),
        inverted=page.photometric == _WHITE_IS_ZERO,
        premultiplied=extra == 1,
    )


def _first_page(file: BinaryIO) -> Any:
    file.seek(0)
    if file.read(4) not in _TIFF_HEADS:
        return None
    import tifffile

    pages = tifffile.TiffFile(file, offset=0).pages
    if not len(pages):
        raise ValueError("the TIFF file is truncated, or holds no image")
    page = pages.first
    pixels = page.imagelength * page.imagewidth * page.imagedepth
    limit = 2 * (Image.MAX_IMAGE_PIXELS or np.inf)
    if pixels > limit or page.size > 4 * limit:
        raise ValueError(f"an image of {page.shape} exceeds the limit of {limit} pixels")
    return page
