"""Files that hold one channel: masks, and saved maps."""

import os

import torch
from torch import Tensor

from torchsal.io import read_image
from torchsal.metrics.inputs import binarize

_LABEL_CHROMA = 64


def read_map(path: str | os.PathLike[str]) -> Tensor:
    """Read a file as grey `(1, H, W)`: uint8, or float32 in [0, 1] if it is deeper."""
    return _grey(read_image(path, as_data=True))


def read_mask(path: str | os.PathLike[str]) -> Tensor:
    """Read a bool `(1, H, W)` mask: grey above 128, or 1 in a file of zeros and ones.

    Where that leaves nothing, as in a palette of dark label colours, the coloured pixels count.
    """
    image = read_image(path, as_data=True)
    if image.is_floating_point():
        values = (image[:1] * 65535).round()
        return binarize(values if values.max() <= 255 else values / 257)
    mask = binarize(_grey(image))
    return mask if mask.any() else (image.amax(0) - image.amin(0) >= _LABEL_CHROMA)[None]


def _grey(image: Tensor) -> Tensor:
    if image.is_floating_point():
        return image[:1]
    red, green, blue = image.int().split(1)
    return ((19595 * red + 38470 * green + 7471 * blue + 2**15) >> 16).to(torch.uint8)
