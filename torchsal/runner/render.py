"""What a job can make of an image and its map."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

import torchsal
from torchsal.detectors.pictures import to_picture, to_tensor
from torchsal.io.original import Original, Picture
from torchsal.ops.windows import largest_window
from torchsal.segment.crops import crop_boxes

# However small a thumbnail is, a detector sees at least this much of its image's longer side.
_SEEN = 384


@dataclasses.dataclass(frozen=True)
class Renderer:
    """Makes the content of one image's output. Its fields are all of its settings."""

    #: Whether it is about the subject, so that a source's transparency counts.
    uses_alpha: ClassVar[bool] = False
    #: Whether it needs more of an `Original` than its `image`.
    uses_original: ClassVar[bool] = False
    #: The most memory that an image takes on its way through a job.
    bytes_a_pixel: ClassVar[int] = 14

    def scale(self, height: int, width: int) -> float:
        """The share of each side of such an image that it needs."""
        return 1

    def __call__(self, source: Original, saliency: Tensor) -> Any:
        """What a writer takes, given the detector's result for `source.image`, on the CPU."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class GreyMap(Renderer):
    """The map itself."""

    def __call__(self, source: Original, saliency: Tensor) -> Picture:
        return Picture(to_picture(saliency))


@dataclasses.dataclass(frozen=True)
class FloatMap(Renderer):
    """The map as `(H, W)` float32."""

    def __call__(self, source: Original, saliency: Tensor) -> np.ndarray:
        return saliency[0].float().numpy()


@dataclasses.dataclass(frozen=True)
class Overlay(Renderer):
    """The map in heat colours, over the image."""

    bytes_a_pixel = 20
    opacity: float = 0.65

    def __call__(self, source: Original, saliency: Tensor) -> Picture:
        blend = torchsal.draw.overlay(source.image, saliency, opacity=self.opacity)
        return Picture(to_picture(blend))


@dataclasses.dataclass(frozen=True)
class Mask(Renderer):
    """White where one of `torchsal.segment.METHODS` finds the object."""

    uses_alpha = True
    method: str

    @property
    def bytes_a_pixel(self) -> int:  # type: ignore[override]
        return 200 if self.method == "mean-shift" else 20

    def __call__(self, source: Original, saliency: Tensor) -> Picture:
        image = source.image
        found = torchsal.segment.METHODS[self.method](saliency, image[:3])
        return Picture(to_picture(found & (image[3:] > 0) if len(image) == 4 else found))


@dataclasses.dataclass(frozen=True)
class Cutout(Renderer):
    """The subject's own pixels, on a clear ground."""

    uses_alpha = uses_original = True
    bytes_a_pixel = 36

    def __call__(self, source: Original, saliency: Tensor) -> Picture:
        picture = source.picture.in_modes(("L", "LA", "RGB", "RGBA"))
        mode = picture.pixels.mode
        colors = to_tensor(picture.pixels.convert("RGBA" if len(source.image) == 4 else "RGB"))
        cutout = to_picture(torchsal.draw.cutout(colors, saliency))
        return picture.showing(cutout.convert("LA") if mode[0] == "L" else cutout)


@dataclasses.dataclass(frozen=True)
class Crop(Renderer):
    """The best of the largest windows of `aspect` (width / height), in the image's own pixels."""

    uses_alpha = uses_original = True
    bytes_a_pixel = 24
    aspect: float

    def __call__(self, source: Original, saliency: Tensor) -> Picture:
        return source.picture.cropped(*best_box(saliency, source.image.shape[1:], self.aspect))


@dataclasses.dataclass(frozen=True)
class Thumbnail(Renderer):
    """The best of the largest windows of its own shape, resampled to exactly this size."""

    uses_alpha = uses_original = True
    bytes_a_pixel = 24
    width: int
    height: int

    def scale(self, height: int, width: int) -> float:
        return min(1, max(self.width / width, self.height / height, _SEEN / max(height, width)))

    def __call__(self, source: Original, saliency: Tensor) -> Picture:
        pixels, size = source.picture.pixels, (self.width, self.height)
        box = np.reshape(best_box(saliency, pixels.size[::-1], self.width / self.height), (2, 2))
        # Whole pixels cannot have the exact shape, and a small image would be stretched.
        sides = np.minimum(np.multiply(size, np.divide(pixels.size, size).min()), pixels.size)
        start = (box.mean(0) - sides / 2).clip(0, pixels.size - sides)
        window = (*start, *np.minimum(start + sides, pixels.size))
        return source.picture.showing(pixels.resize(size, Image.Resampling.LANCZOS, window))


def best_box(planes: Tensor, size: tuple[int, ...] | torch.Size, aspect: float) -> list[int]:
    """The left, top, right and bottom of a crop from an image of this height and width."""
    height, width = size
    return crop_boxes(planes, (height, width), largest_window(height, width, aspect)).tolist()
