"""An image file as the picture that a viewer shows."""

import contextlib
import functools
import os
import struct
import threading
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, PngImagePlugin, UnidentifiedImageError
from torch import Tensor

from torchsal.detectors import settings
from torchsal.io import avif, deep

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

_LIMIT_LOCK = threading.Lock()
_usual_limits: list[int] = []
if hasattr(os, "register_at_fork"):  # Or a DataLoader's worker could inherit it locked.
    os.register_at_fork(
        before=_LIMIT_LOCK.acquire,
        after_in_parent=_LIMIT_LOCK.release,
        after_in_child=_LIMIT_LOCK.release,
    )


class ImageError(OSError):
    """A file that cannot be decoded; `filename` names it and `strerror` says why.

    Example:
        >>> try:
        ...     read_image("notes.txt")
        ... except ImageError as error:
        ...     print(error)
        notes.txt: not an image in a supported format
    """

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


def read_image(
    path: str | os.PathLike[str],
    *,
    max_size: int | None = None,
    as_data: bool = False,
    keep_alpha: bool = False,
) -> Tensor:
    """Read an image upright, in sRGB, with transparency on white.

    Args:
        path: A JPEG, PNG, BMP, GIF, PPM, TIFF, WebP, JPEG 2000 or AVIF file; its first frame.
        max_size: Shrink a larger image so that this is its longer side. JPEGs are then decoded at
            a reduced size, which is several times faster.
        as_data: For masks and maps: ignore any colour profile, and take transparency as black.
        keep_alpha: Give an image that has transparent pixels as `(4, H, W)` RGBA, unblended.

    Returns:
        `(3, H, W)` RGB: uint8, or float32 in [0, 1] for an opaque grey image of more than 8 bits.

    Raises:
        ImageError: The file is damaged, is no image, or has more pixels than Pillow's limit of
            178,956,970 (twice `PIL.Image.MAX_IMAGE_PIXELS`).
        OSError: The file cannot be opened.

    Example:
        >>> read_image("photos/a.jpg", max_size=32).shape
        torch.Size([3, 24, 32])
    """
    if max_size is not None:
        max_size = settings.integer("max_size", max_size)
    with opened(path) as file:
        return _as_tensor(_decode(file, max_size, as_data, keep_alpha))


def from_picture(image: Image.Image) -> Tensor:
    """A PIL image as `read_image` would give its file."""
    image.load()
    shown = deep.of_picture(image).picture() if image.mode[0] in "IF" else image
    return _as_tensor(upright(shown if shown.mode == "F" else _flatten(shown, False, False), image))


def _as_tensor(picture: Image.Image) -> Tensor:
    bands = picture.getbands() if picture.mode in ("RGB", "RGBA") else [picture.mode] * 3
    pixels = np.empty((len(bands), picture.height, picture.width), "f4" if "F" in bands else "u1")
    for plane, band in zip(pixels, bands, strict=True):
        plane.ravel()[:] = np.frombuffer(picture.tobytes("raw", band), pixels.dtype)
    return torch.from_numpy(pixels)


def read_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The height and width of the upright image, from the file's header. Raises as `read_image`."""
    with opened(path) as file:
        if size := deep.tiff_size(file):
            return size
        image = Image.open(file, formats=_FORMATS)
        # A PNG's EXIF block may follow its pixels, so asking for it would decode them.
        sideways = "exif" in image.info and _orientation(image) in (5, 6, 7, 8)
        return image.size if sideways else (image.height, image.width)


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The open file. Whatever goes wrong in decoding it is raised as an `ImageError`."""
    with Path(path).open("rb") as file, _large_metadata():
        try:
            yield file
        except UnidentifiedImageError as error:
            raise ImageError(None, "not an image in a supported format", os.fspath(path)) from error
        except Exception as error:  # Decoders raise many types on damaged data.
            raise ImageError(None, str(error) or type(error).__name__, os.fspath(path)) from error


def load(file: BinaryIO) -> Image.Image | deep.Samples:
    """A file's content, lazily in Pillow's hands unless it is too deep for them."""
    if samples := deep.tiff_samples(file):
        return samples
    image = Image.open(file, formats=_FORMATS)
    return deep.samples(image, file, _orientation) or image


def upright(picture: Image.Image, source: Image.Image | deep.Samples) -> Image.Image:
    """Turn a picture that was made of a loaded file as that file asks."""
    turn = source.orientation if isinstance(source, deep.Samples) else _orientation(source)
    return picture.transpose(_TO_UPRIGHT[turn]) if turn in _TO_UPRIGHT else picture


def _decode(file: BinaryIO, longest: int | None, as_data: bool, keep_alpha: bool) -> Image.Image:
    """An upright picture in mode RGB, RGBA, L or F."""
    source = load(file)
    image = source.picture() if isinstance(source, deep.Samples) else source
    if image.format == "AVIF" and (box := avif.crop_box(file, image.size)):
        image = image.crop(box)
    scale = min(1, longest / max(image.size)) if longest else 1
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    draft = image.draft(None, size) if scale < 1 else None
    image.load()
    picture = image if image.mode == "F" else _flatten(image, as_data, keep_alpha)
    if scale < 1:
        picture = picture.resize(size, Image.Resampling.BILINEAR, box=draft[1] if draft else None)
    return upright(picture, source)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers ignore a damaged EXIF block.
        return 1


@contextlib.contextmanager
def _large_metadata() -> Iterator[None]:
    """Let one chunk of a PNG take what Pillow allows them all, while any thread reads here.

    Editors write XMP and profiles beyond its usual megabyte. The limit is the whole process's.
    """
    with _LIMIT_LOCK:
        _usual_limits.append(PngImagePlugin.MAX_TEXT_CHUNK)
        PngImagePlugin.MAX_TEXT_CHUNK = max(_usual_limits[-1], PngImagePlugin.MAX_TEXT_MEMORY)
    try:
        yield
    finally:
        with _LIMIT_LOCK:
            PngImagePlugin.MAX_TEXT_CHUNK = _usual_limits.pop()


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
