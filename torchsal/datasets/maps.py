"""Saved saliency maps."""

import os

import torch
from torch import Tensor

from torchsal.io import read_image

# JPEG and palettes leave a grey picture with less colour than this.
_CHROMA, _COLOURED_SHARE = 24, 0.002


def read_map(path: str | os.PathLike[str]) -> Tensor:
    """Read a grey file as `(1, H, W)`: uint8, or float32 in [0, 1] if it is deeper.

    Raises:
        ValueError: The file is in colour, as a heat map is.
        OSError: As `torchsal.io.read_image`.

    Example:
        >>> read_map("my-model/a.png").shape
        torch.Size([1, 48, 64])
    """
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
