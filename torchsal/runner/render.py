"""The pictures that a job can write."""

import dataclasses
import functools
from collections.abc import Callable

import torch
from PIL import Image
from torch import Tensor

import torchsal
from torchsal.ops.windows import best_windows, crop_windows, largest_window

#: From `(B, 3, H, W)` images and their maps to `(B, C, h, w)` uint8 on the same device.
#: Its `repr` names all of its settings.
Renderer = Callable[[Tensor, Tensor], Tensor]


@dataclasses.dataclass
class GreyMap:
    """The map itself."""

    def __call__(self, images: Tensor, maps: Tensor) -> Tensor:
        return _to_bytes(maps)


@dataclasses.dataclass
class Overlay:
    """The map in heat colours, over the image."""

    opacity: float = 0.65

    def __call__(self, images: Tensor, maps: Tensor) -> Tensor:
        heat = _heat_colours(maps.device)[_to_bytes(maps)[:, 0].int()].movedim(-1, 1)
        return _to_bytes(images).float().lerp_(heat, self.opacity).round_().byte()


@dataclasses.dataclass
class Mask:
    """White where one of `torchsal.segment.METHODS` finds the object."""

    method: str

    def __call__(self, images: Tensor, maps: Tensor) -> Tensor:
        return torchsal.segment.METHODS[self.method](maps, images).byte().mul_(255)


@dataclasses.dataclass
class Cutout:
    """The image, with the map as alpha."""

    def __call__(self, images: Tensor, maps: Tensor) -> Tensor:
        return torch.cat([_to_bytes(images), _to_bytes(maps)], dim=1)


@dataclasses.dataclass
class Crop:
    """The most salient of the largest windows of `aspect` (width / height)."""

    aspect: float

    def __call__(self, images: Tensor, maps: Tensor) -> Tensor:
        size = largest_window(maps.shape[-2], maps.shape[-1], self.aspect)
        return crop_windows(_to_bytes(images), *best_windows(maps, *size), size)


def to_picture(pixels: Tensor) -> Image.Image:
    """`(C, H, W)` uint8 on the CPU as a grey, RGB or RGBA picture."""
    bands = [Image.fromarray(band) for band in pixels.numpy()]
    return bands[0] if len(bands) == 1 else Image.merge("RGBA"[: len(bands)], bands)


def _to_bytes(values: Tensor) -> Tensor:
    return values if values.dtype == torch.uint8 else values.mul(255).round_().byte()


@functools.cache
def _heat_colours(device: torch.device) -> Tensor:
    from matplotlib import colormaps  # Slow to import, and only overlays need it.

    return torch.tensor(colormaps["inferno"](range(256))[:, :3] * 255, device=device).float()
