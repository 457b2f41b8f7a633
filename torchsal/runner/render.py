"""The pictures that a job can write."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

import torchsal
from torchsal.ops.dispatch import block_length
from torchsal.ops.maps import to_bytes
from torchsal.ops.windows import best_windows, largest_window

# A cut-out hides what is fainter than this level, or all of the ground would lie under alpha 1.
_FAINTEST = 32


@dataclasses.dataclass(frozen=True)
class Renderer:
    """Makes a picture of one image and its map. Its fields are all of its settings."""

    #: Whether it is about the subject, so that a source's transparency counts.
    uses_alpha: ClassVar[bool] = False
    #: The most memory that an image takes on its way through a job.
    bytes_a_pixel: ClassVar[int] = 14

    def __call__(self, image: Tensor, saliency: Tensor) -> Image.Image:
        """Both are on the CPU: `(3, H, W)` as `read_image` gives it, or RGBA, and `(1, H, W)`."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class GreyMap(Renderer):
    """The map itself."""

    def __call__(self, image: Tensor, saliency: Tensor) -> Image.Image:
        return to_picture(saliency)


@dataclasses.dataclass(frozen=True)
class Overlay(Renderer):
    """The map in heat colours, over the image."""

    bytes_a_pixel = 20
    opacity: float = 0.65

    def __call__(self, image: Tensor, saliency: Tensor) -> Image.Image:
        blend = torch.empty_like(image, dtype=torch.uint8)
        rows = block_length(3 * image.shape[2], image)
        strips = (planes.split(rows, 1) for planes in (blend, image, saliency))
        for out, part, levels in zip(*strips, strict=True):
            heat = F.embedding(to_bytes(levels[0]).int(), _heat_colours()).permute(2, 0, 1)
            out.copy_(to_bytes(part).float().lerp_(heat, self.opacity).round_())
        return to_picture(blend)


@dataclasses.dataclass(frozen=True)
class Mask(Renderer):
    """White where one of `torchsal.segment.METHODS` finds the object."""

    uses_alpha = True
    method: str

    @property
    def bytes_a_pixel(self) -> int:  # type: ignore[override]
        return 200 if self.method == "mean-shift" else 20

    def __call__(self, image: Tensor, saliency: Tensor) -> Image.Image:
        found = torchsal.segment.METHODS[self.method](saliency, image[:3])
        return to_picture(found & (image[3:] > 0) if len(image) == 4 else found)


@dataclasses.dataclass(frozen=True)
class Cutout(Renderer):
    """The image, with the map as alpha. Nothing of what is clear stays in the colours."""

    uses_alpha = True
    bytes_a_pixel = 20

    def __call__(self, image: Tensor, saliency: Tensor) -> Image.Image:
        alpha = to_bytes(saliency)
        alpha *= alpha >= _FAINTEST
        if len(image) == 4:
            alpha = torch.minimum(alpha, image[3:])
        return to_picture(torch.cat([to_bytes(image[:3]), alpha]).mul_(alpha > 0))


@dataclasses.dataclass(frozen=True)
class Crop(Renderer):
    """The most salient of the largest windows of `aspect` (width / height)."""

    uses_alpha = True
    bytes_a_pixel = 20
    aspect: float

    def __call__(self, image: Tensor, saliency: Tensor) -> Image.Image:
        height, width = largest_window(saliency.shape[-2], saliency.shape[-1], self.aspect)
        top, left = map(int, best_windows(saliency[None], height, width))
        return to_picture(image[:, top : top + height, left : left + width])


def to_picture(pixels: Tensor) -> Image.Image:
    """`(C, H, W)` on the CPU, uint8 or in [0, 1], as a grey, RGB or RGBA picture."""
    bands = [Image.fromarray(band) for band in to_bytes(pixels).numpy()]
    return bands[0] if len(bands) == 1 else Image.merge("RGBA"[: len(bands)], bands)


@functools.cache
def _heat_colours() -> Tensor:
    """(256, 3)."""
    from matplotlib import colormaps  # Slow to import, and only overlays need it.

    return torch.tensor(colormaps["inferno"](np.arange(256))[:, :3] * 255).float()
