"""An image file as the picture that a viewer shows."""

import contextlib
import os
import threading
from collections.abc import Iterator
from io import BytesIO, TextIOBase
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, PngImagePlugin, UnidentifiedImageError
from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.pictures import orientation, shown, to_tensor, turn_upright
from torchsal.io import avif, deep, heif

File = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
_Box = tuple[float, float, float, float]

# Raster formats only: Pillow would hand a PostScript file named x.jpg to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")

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
    source: File | Image.Image | None = None,
    *,
    max_size: int | None = None,
    as_data: bool = False,
    keep_alpha: bool = False,
    path: str | os.PathLike[str] | None = None,
) -> Tensor:
    """Read an image upright, in sRGB, with transparency on white.

    Args:
        source: A JPEG, PNG, BMP, GIF, PPM, TIFF, WebP, JPEG 2000, AVIF or HEIC file, whose first
            frame is read: its path, its bytes, or a binary file, which is read from its start and
            left open. Or a PIL image, which is not changed.
        max_size: Shrink a larger image so that this is its longer side. JPEGs are then decoded at
            a reduced size, which is several times faster.
        as_data: For masks and maps: ignore any colour profile, and take transparency as black.
        keep_alpha: Give an image that has transparent pixels as `(4, H, W)` RGBA, unblended.
        path: Another name for `source`.

    Returns:
        `(3, H, W)` RGB: uint8, or float32 in [0, 1] for an opaque grey image of more than 8 bits.

    Raises:
        ImageError: The file is damaged, is no image, or has more pixels than Pillow's limit of
            178,956,970 (twice `PIL.Image.MAX_IMAGE_PIXELS`).
        OSError: The file cannot be opened.
        TypeError: The source is of another kind.

    Example:
        >>> read_image("photos/a.jpg", max_size=32).shape
        torch.Size([3, 24, 32])
        >>> read_image(Path("photos/a.jpg").read_bytes()).shape
        torch.Size([3, 48, 64])
    """
    if path is not None and source is None:
        source = path
    elif path is not None or source is None:
        raise TypeError("read_image takes one source: a path, bytes, a binary file or a PIL image")
    if max_size is not None:
        max_size = settings.integer("max_size", max_size)
    if isinstance(source, Image.Image):
        with _naming(source):
            picture = shown(source, as_data, keep_alpha)
            return to_tensor(upright(_resized(picture, shrunk(picture.size, max_size)), source))
    with opened(source) as file:
        return to_tensor(_decode(file, max_size, as_data, keep_alpha))


def read_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The height and width of the upright image, from the file's header. Raises as `read_image`."""
    with opened(path) as file:
        if size := deep.tiff_size(file):
            return size
        image = open_picture(file)
        # A PNG's EXIF block may follow its pixels, so asking for it would decode them.
        sideways = "exif" in image.info and orientation(image) in (5, 6, 7, 8)
        return image.size if sideways else (image.height, image.width)


@contextlib.contextmanager
def opened(source: File) -> Iterator[BinaryIO]:
    """The open, seekable file. Whatever goes wrong in decoding it is raised as an `ImageError`."""
    with _seekable(source) as file, _large_metadata(), _naming(source):
        yield file


def _seekable(source: Any) -> BinaryIO:
    """A file of our own, to be closed."""
    if isinstance(source, str | os.PathLike):
        return Path(source).open("rb")
    if isinstance(source, bytes | bytearray | memoryview):
        return BytesIO(source)
    if isinstance(source, TextIOBase):
        raise TypeError('the file is open as text: open it with mode "rb"')
    if not hasattr(source, "read"):
        raise TypeError(
            f"expected a path, bytes, a binary file or a PIL image, got {type(source).__name__}"
        )
    with contextlib.suppress(AttributeError, OSError):  # A stream cannot rewind.
        source.seek(0)
    return BytesIO(source.read())


@contextlib.contextmanager
def _naming(source: File | Image.Image) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise ImageError(None, "not an image in a supported format", _name(source)) from error
    except Exception as error:  # Decoders raise many types on damaged data.
        raise ImageError(None, str(error) or type(error).__name__, _name(source)) from error


def _name(source: File | Image.Image) -> str:
    for name in source, getattr(source, "filename", None), getattr(source, "name", None):
        if isinstance(name, str | os.PathLike) and name:
            return os.fspath(name)
    return f"<{type(source).__name__}>"


def load(file: BinaryIO) -> Image.Image | deep.Samples:
    """A file's content, lazily in Pillow's hands unless it is too deep for them."""
    if samples := deep.tiff_samples(file):
        return samples
    image = open_picture(file)
    return deep.samples(image, file) or image


def stored_picture(source: Image.Image | deep.Samples, file: BinaryIO) -> Image.Image:
    """What a viewer shows of a loaded file, in its own colours and not yet turned."""
    image = source.picture() if isinstance(source, deep.Samples) else source
    if image.format == "AVIF" and (box := avif.crop_box(file, image.size)):
        return image.crop(box)
    return image


def turn_of(source: Image.Image | deep.Samples) -> int:
    """A loaded file's EXIF orientation."""
    return source.orientation if isinstance(source, deep.Samples) else orientation(source)


def upright(picture: Image.Image, source: Image.Image | deep.Samples) -> Image.Image:
    """Turn a picture that was made of a loaded file as that file asks."""
    return turn_upright(picture, turn_of(source))


def open_picture(file: BinaryIO) -> Image.Image:
    return heif.open_picture(file) or Image.open(file, formats=_FORMATS)


def _decode(file: BinaryIO, longest: int | None, as_data: bool, keep_alpha: bool) -> Image.Image:
    """An upright picture in mode RGB, RGBA, L or F."""
    source = load(file)
    image = stored_picture(source, file)
    size = shrunk(image.size, longest)
    draft = image.draft(None, size) if size != image.size else None
    picture = _resized(shown(image, as_data, keep_alpha), size, draft[1] if draft else None)
    return upright(picture, source)


def shrunk(size: tuple[int, int], longest: int | None) -> tuple[int, int]:
    scale = min(1, longest / max(size)) if longest else 1
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _resized(picture: Image.Image, size: tuple[int, int], box: _Box | None = None) -> Image.Image:
    if size == picture.size and box is None:
        return picture
    return picture.resize(size, Image.Resampling.BILINEAR, box=box)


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
