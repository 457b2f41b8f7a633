"""Saved saliency maps."""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torchsal.io import decode, deep, read_image

FLOAT_SUFFIXES = frozenset({".npy", ".tif", ".tiff"})

# JPEG and palettes leave a grey picture with less colour than this.
_CHROMA, _COLOURED_SHARE = 24, 0.002


def read_map(path: str | os.PathLike[str]) -> Tensor:
    """Read a grey picture or a `.npy` array as `(1, H, W)`: uint8, or float32 if it is deeper.

    A picture's integers are scaled to [0, 1]. Floats, and an array's integers, keep their values.

    Raises:
        ValueError: The file is in colour, as a heat map is; or the array is not one map of numbers.
        OSError: As `torchsal.io.read_image`.

    Example:
        >>> read_map("my-model/a.png").shape
        torch.Size([1, 48, 64])
    """
    suffix = Path(path).suffix.lower()
    if suffix in FLOAT_SUFFIXES:
        values = _read_array(path) if suffix == ".npy" else _read_float_tiff(path)
        if values is not None:
            return torch.from_numpy(values)[None]
    image = read_image(path, as_data=True)
    if image.is_floating_point():
        return image[:1]
    if is_coloured(image):
        raise ValueError(
            f"{os.fspath(path)} is in colour, like a heat map or an overlay, and its brightness "
            "is not its saliency: save the map in grey"
        )
    return to_grey(image)


def is_coloured(image: Tensor) -> bool:
    """Whether `(3, H, W)` uint8 has more colour than a grey picture picks up in being saved."""
    coloured = (image.amax(0) - image.amin(0)) >= _CHROMA
    return bool(coloured.count_nonzero() > _COLOURED_SHARE * coloured.numel())


def to_grey(image: Tensor) -> Tensor:
    """`(3, H, W)` uint8 as `(1, H, W)`, with Pillow's rounding."""
    if torch.equal(image[0], image[1]) and torch.equal(image[0], image[2]):
        return image[:1]
    red, green, blue = image.int().split(1)
    return ((19595 * red + 38470 * green + 7471 * blue + 2**15) >> 16).to(torch.uint8)


def _read_array(path: str | os.PathLike[str]) -> np.ndarray:
    try:
        # Mapping never unpickles, and checks the header against the file's length.
        values = np.lib.format.open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # NumPy raises many types on damaged data.
        raise ValueError(f"{os.fspath(path)} is no whole array of numbers: {error}") from error
    sides = values.shape if values.ndim == 2 else values.squeeze().shape
    if len(sides) != 2 or not values.size or values.dtype.kind not in "buif":
        raise ValueError(
            f"{os.fspath(path)} must hold one (H, W) map of numbers, "
            f"but has {values.dtype} of shape {values.shape}"
        )
    with np.errstate(over="ignore"):
        kind = np.uint8 if values.dtype in (bool, np.uint8) else np.float32
        plane = np.array(values, kind, order="C").reshape(sides)
    return plane * 255 if values.dtype == bool else plane


def _read_float_tiff(path: str | os.PathLike[str]) -> np.ndarray | None:
    with decode.opened(path) as file:
        samples = deep.tiff_samples(file)
    if not samples or samples.colors.dtype.kind != "f" or samples.colors.shape[2] > 1:
        return None
    if samples.inverted or samples.alpha is not None:
        return None
    picture = Image.fromarray(samples.colors[..., 0].astype(np.float32))
    return np.array(decode.upright(picture, samples))
