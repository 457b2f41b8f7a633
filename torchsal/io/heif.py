"""HEIC, as phones write it, through the pillow-heif plugin."""

from typing import Any, BinaryIO

import numpy as np
from PIL import Image

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_SRGB, _UNSPECIFIED = 1, 2  # primaries, in ITU-T H.273


def open_picture(file: BinaryIO) -> Image.Image | None:
    """The primary image, if this is a HEIF file. The plugin crops and turns it, and gives colour at
    8 bits."""
    file.seek(0)
    head = file.read(12)
    if head[4:8] != b"ftyp" or head[8:] not in _BRANDS:
        return None
    import pillow_heif

    pillow_heif.register_heif_opener()
    image = Image.open(file, formats=("AVIF", "HEIF"))  # They share the last two brands.
    codes = image.info.get("nclx_profile")
    if codes and codes["color_primaries"] not in (_SRGB, _UNSPECIFIED):
        image.info.setdefault("icc_profile", _profile(codes))
    return image


def _profile(codes: dict[str, Any]) -> bytes:
    """An ICC profile of the primaries that a file names by a code, with sRGB's tone curve."""
    import imagecodecs

    def xyy(*colors: str) -> list[float]:
        points = ([codes[f"color_primary_{color}_{axis}"] for axis in "xy"] for color in colors)
        return [value for point in points for value in (*point, 1.0)]

    levels = np.linspace(0, 1, 1024, dtype=np.float32)
    curve = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=xyy("white"),
        primaries=xyy("red", "green", "blue"),
        transferfunction=curve,
    )
