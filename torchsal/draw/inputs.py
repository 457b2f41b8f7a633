"""Checking images and maps, and handing them over one at a time as bytes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from torchsal.detectors.inputs import check_layout, check_values
from torchsal.detectors.pictures import from_picture
from torchsal.ops.maps import to_bytes

Images = Tensor | Image.Image | Sequence[Tensor | Image.Image]
Maps = Tensor | Sequence[Tensor]

_ROUNDING = 1e-3  # by which a map may leave [0, 1]


@torch.no_grad()
def each(draw: Callable[[Tensor, Tensor], Tensor], images: Images, maps: Maps, alpha: bool) -> Any:
    """`draw` of each (C, H, W) image and its (1, H, W) map, in the arrangement of the images.

    With `alpha`, images may be RGBA and what is drawn is.
    """
    if isinstance(images, list | tuple):
        if not isinstance(maps, list | tuple | Tensor):
            raise TypeError(f"expected a map for each image, got {type(maps).__name__}")
        if len(maps) != len(images):
            raise ValueError(f"got {len(images)} images and {len(maps)} maps")
        return [each(draw, *pair, alpha) for pair in zip(images, maps, strict=True)]
    batch = checked_images(images, alpha)
    leading, size = batch.shape[:-3], batch.shape[-2:]
    levels = checked_maps(maps)
    if levels.shape not in ((*leading, 1, *size), (*leading, *size)):
        raise ValueError(
            f"images of shape {tuple(batch.shape)} need maps of shape {(*leading, 1, *size)}, "
            f"got {tuple(levels.shape)}"
        )
    pairs = zip(batch.reshape(-1, *batch.shape[-3:]), levels.reshape(-1, 1, *size), strict=True)
    drawn = [
        draw(as_bytes(image), as_bytes(saliency).to(image.device)) for image, saliency in pairs
    ]
    shape = (*leading, 4 if alpha else 3, *size)
    if not drawn:
        return batch.new_empty(shape, dtype=torch.uint8)
    return (drawn[0] if len(drawn) == 1 else torch.stack(drawn)).view(shape)


def checked_images(images: Any, alpha: bool) -> Tensor:
    """(..., 3, H, W), or with `alpha` perhaps (..., 4, H, W)."""
    if isinstance(images, Image.Image):
        images = from_picture(images, keep_alpha=alpha)
    is_rgba = alpha and isinstance(images, Tensor) and images.shape[-3:-2] == (4,)
    check_values([check_layout(images[..., :3, :, :] if is_rgba else images)], None, None)
    return images if is_rgba else images.expand(*images.shape[:-3], 3, -1, -1)


def checked_maps(maps: Any) -> Tensor:
    if not isinstance(maps, Tensor):
        raise TypeError(f"expected the maps as a torch.Tensor, got {type(maps).__name__}")
    if not maps.is_floating_point() and maps.dtype not in (torch.uint8, torch.bool):
        raise TypeError(f"maps must be floating point in [0, 1], uint8 or bool, got {maps.dtype}")
    if maps.is_floating_point() and maps.numel():
        low, high = map(float, maps.detach().aminmax())
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise ValueError(
                f"maps must lie in [0, 1], got values from {low:.3g} to {high:.3g}. "
                "A detector gives such maps with normalize=True"
            )
    return maps


def as_bytes(planes: Tensor) -> Tensor:
    if planes.is_floating_point():
        return planes.float().mul(255).clamp_(0, 255).round_().byte()
    return to_bytes(planes)
