"""PIL images as the tensors of what a viewer shows, and back."""

import functools
import struct
from io import BytesIO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms
from torch import Tensor

from torchsal.ops.maps import to_bytes

# By EXIF orientation. ImageOps.exif_transpose also rewrites the EXIF block, and raises on odd ones.
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def from_picture(image: Image.Image, keep_alpha: bool = False) -> Tensor:
    """A PIL image as `read_image` gives it."""
    return to_tensor(turn_upright(shown(image, False, keep_alpha), orientation(image)))


def to_picture(pixels: Tensor) -> Image.Image:
    """`(C, H, W)` on the CPU, uint8 or in [0, 1], as a grey, RGB or RGBA picture."""
    bands = [Image.fromarray(band) for band in to_bytes(pixels).numpy()]
    return bands[0] if len(bands) == 1 else Image.merge("RGBA"[: len(bands)], bands)


def shown(image: Image.Image, as_data: bool, keep_alpha: bool) -> Image.Image:
    """An image of any mode in sRGB: in mode RGB, RGBA, L, or F in [0, 1]. It is not turned."""
    image.load()
    if image.mode[0] in "IF":
        return Image.fromarray(unit_range(np.asarray(image), 16))
    return _flatten(image, as_data, keep_alpha)


def to_tensor(picture: Image.Image) -> Tensor:
    """`(3 or 4, H, W)`, of a picture in a mode that `shown` gives."""
    bands = picture.getbands() if picture.mode in ("RGB", "RGBA") else [picture.mode] * 3
    pixels = np.empty((len(bands), picture.height, picture.width), "f4" if "F" in bands else "u1")
    for plane, band in zip(pixels, bands, strict=True):
        plane.ravel()[:] = np.frombuffer(picture.tobytes("raw", band), pixels.dtype)
    return torch.from_numpy(pixels)


def orientation(image: Image.Image) -> int:
    """EXIF's, from 1 to 8."""
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers ignore a damaged EXIF block.
        return 1


def turn_upright(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else picture


def _flatten(image: Image.Image, as_data: bool, keep_alpha: bool) -> Image.Image:
    profile = None if as_data else image.info.get("icc_profile")
    if not image.has_transparency_data:
        return _in_srgb(image, profile)
    if image.mode == "La":
        image = image.convert("LA")
    alpha = image.convert("RGBA").getchannel("A")
    colours = _in_srgb(image.convert("L" if image.mode in ("L", "LA") else "RGBA"), profile)
    if keep_alpha and alpha.getextrema() != (255, 255):
        return Image.merge("RGBA", [*colours.convert("RGB").split(), alpha])
    behind = Image.new(colours.mode, image.size, "black" if as_data else "white")
    return Image.composite(colours, behind, alpha)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if profile and (transform := _transform_to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image.convert("RGB") if image.mode == "CMYK" else image


@functools.lru_cache(maxsize=16)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB already, or one that a viewer would ignore as unfit."""
    try:
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith(("sRGB IEC61966", "sRGB built-in")):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None


def unit_range(values: np.ndarray, bits: int) -> np.ndarray:
    """Float32 in [0, 1]. Values beyond the usual range are scaled into it, not clipped."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise ValueError("the image holds values that are not finite")
    black = min(low, 0)
    if values.dtype.kind == "f":
        span = max(high, 1) - black
    else:
        span = max(_white(values, bits, int(high - black)), high - black)
    scaled = np.subtract(values, black, dtype=np.result_type(values, np.float32))
    scaled /= span
    return scaled.astype(np.float32, copy=False)


def _white(values: np.ndarray, bits: int, peak: int) -> int:
    """The declared depth's; but a whole word often holds a sensor's 10, 12 or 14 bits, unscaled."""
    if bits not in (16, 32, 64):
        return 2**bits - 1
    if peak < 2**16 and not (values % np.uint16(257)).any():  # An 8-bit image, however dark.
        return 2**16 - 1
    return 2 ** max(8, peak.bit_length() + peak.bit_length() % 2) - 1
