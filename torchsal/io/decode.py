"""An image file as the picture that a viewer shows."""

import functools
import os
import struct
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from torch import Tensor

# Raster formats only: Pillow would hand a PostScript file named x.jpg to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")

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


class ImageError(OSError):
    """A file that cannot be decoded; `filename` names it and `strerror` says why."""

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


def read_image(
    path: str | os.PathLike[str], *, max_size: int | None = None, as_data: bool = False
) -> Tensor:
    """Read an image upright, in sRGB, with transparency on white.

    Args:
        path: A JPEG, PNG, BMP, GIF, PPM, TIFF, WebP, JPEG 2000 or AVIF file; its first frame.
        max_size: Shrink a larger image so that this is its longer side. JPEGs are then decoded at
            a reduced size, which is several times faster.
        as_data: For masks and maps: ignore any colour profile, and take transparency as black.

    Returns:
        `(3, H, W)` RGB: uint8, or float32 in [0, 1] for a grey image of more than 8 bits.
        Pillow gives deep colour images at 8 bits.

    Raises:
        ImageError: The file is damaged, is no image, or has more pixels than Pillow's limit of
            178,956,970 (twice `PIL.Image.MAX_IMAGE_PIXELS`).
        OSError: The file cannot be opened.
    """
    if max_size is not None and max_size < 1:
        raise ValueError(f"max_size must be at least 1, got {max_size}")
    with Path(path).open("rb") as file:
        try:
            picture = _decode(Image.open(file, formats=_FORMATS), max_size, as_data)
        except UnidentifiedImageError as error:
            raise ImageError(None, "not an image in a supported format", os.fspath(path)) from error
        except Exception as error:  # Pillow's decoders raise many types on damaged data.
            raise ImageError(None, str(error) or type(error).__name__, os.fspath(path)) from error
    pixels = np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
    return torch.from_numpy(np.broadcast_to(pixels, (3, *pixels.shape[1:])).copy())


def _decode(image: Image.Image, max_size: int | None, as_data: bool) -> Image.Image:
    """Load an opened file as an upright picture in mode RGB, L or F."""
    scale = min(1, max_size / max(image.size)) if max_size else 1
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    draft = image.draft(None, size) if scale < 1 else None
    image.load()
    picture = (_deep_grey if image.mode[0] in "IF" else _flatten)(image, as_data)
    if scale < 1:
        picture = picture.resize(size, Image.Resampling.BILINEAR, box=draft[1] if draft else None)
    turn = _TO_UPRIGHT.get(_orientation(image))
    return picture if turn is None else picture.transpose(turn)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers ignore a damaged EXIF block.
        return 1


def _deep_grey(image: Image.Image, as_data: bool) -> Image.Image:
    """Scale integers by 65535 and floats by 1, or by their own range where that is wider."""
    values = np.asarray(image, dtype=np.float32)
    if not np.isfinite(values).all():
        raise ValueError("the image holds values that are not finite")
    black = min(values.min(), 0)
    white = max(values.max(), 1 if image.mode == "F" else 65535)
    # Pillow turns a white-is-zero TIFF the right way round only up to 8 bits.
    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0:
        values = white + black - values
    if "transparency" in image.info:
        behind = black if as_data else white
        values = np.where(values == image.info["transparency"], behind, values)
    return Image.fromarray((values - black) / (white - black))


def _flatten(image: Image.Image, as_data: bool) -> Image.Image:
    profile = None if as_data else image.info.get("icc_profile")
    if not image.has_transparency_data:
        return _in_srgb(image, profile)
    alpha = image.convert("RGBA").getchannel("A")
    colours = _in_srgb(image.convert("L" if image.mode in ("L", "LA") else "RGBA"), profile)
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
