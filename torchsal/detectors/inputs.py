"""Checking what a detector is given, and bringing it to floats in [0, 1]."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from torchsal.detectors.pictures import from_picture
from torchsal.ops.constants import constant
from torchsal.ops.dispatch import block_length, may_hold
from torchsal.ops.maps import extremes, is_flat, to_unit_range
from torchsal.ops.resample import resize

Channels = Sequence[float] | None

# Augmentations leave strays near [0, 1]; many values further out are another convention.
_LOW, _HIGH, _STRAY_SHARE = -0.25, 1.25, 0.1
_BLINDING = 3  # no augmentation of an image in [0, 1] gets here
# Above float32 rounding, and below one step of a 16-bit image.
_FEATURELESS = 5e-6


def as_tensor(images: Any) -> Tensor:
    """A PIL image as `read_image` gives it, or a tensor that passes `check_layout`."""
    return check_layout(from_picture(images) if isinstance(images, Image.Image) else images)


def check_layout(images: Any) -> Tensor:
    """`images`, if it is a uint8 or float tensor of shape (..., 3 or 1, H, W)."""
    if not isinstance(images, Tensor):
        kind = f"{type(images).__module__}.{type(images).__qualname__}"
        raise TypeError(
            f"expected a torch.Tensor of shape (..., 3, H, W) or a list of them, got {kind}. "
            "torchsal.io.read_image makes one of a path, bytes, a file or a PIL image, and "
            "torch.from_numpy(array).permute(2, 0, 1) of an (H, W, 3) array"
        )
    if images.dtype != torch.uint8 and not images.is_floating_point():
        raise TypeError(f"expected uint8, or floating point in [0, 1], got {images.dtype}")
    if images.ndim < 3 or images.shape[-3] not in (1, 3):
        last = images.ndim >= 3 and images.shape[-1] in (1, 3, 4)
        advice = ". Its channels seem to be last: pass images.movedim(-1, -3)" if last else ""
        raise ValueError(
            "expected channels first, (..., 3, H, W) for RGB or (..., 1, H, W) for grey, "
            f"got shape {tuple(images.shape)}{advice}"
        )
    if 0 in images.shape[-2:]:
        raise ValueError(f"an image needs at least one pixel, got shape {tuple(images.shape)}")
    return images


def check_planes(name: str, planes: Any) -> Tensor:
    """`planes` as floats, if it is a real tensor of shape (..., H, W)."""
    if not isinstance(planes, Tensor) or planes.is_complex():
        raise TypeError(f"{name} must be a real torch.Tensor, got {type(planes).__name__}")
    if planes.ndim < 2 or 0 in planes.shape[-2:]:
        raise ValueError(f"{name} must have shape (..., H, W), got {tuple(planes.shape)}")
    return planes if planes.is_floating_point() else planes.float()


def check_values(batches: Sequence[Tensor], mean: Channels, std: Channels) -> None:
    """Refuse floats that are not finite, or that are clearly not meant to lie in [0, 1]."""
    floats = [batch.detach() for batch in batches if batch.is_floating_point() and batch.numel()]
    if not floats:
        return
    bounds = [_denormalize(extremes(x).to(_precision(x)), mean, std).aminmax() for x in floats]
    # The one wait for the device, unless there are strays to count.
    ranges = torch.stack([torch.stack(pair).to(floats[0].device) for pair in bounds]).tolist()
    for batch, (low, high) in zip(floats, ranges, strict=True):
        if not math.isfinite(high - low):
            raise ValueError("the images hold values that are not finite (NaN or infinity)")
        if (low < _LOW or high > _HIGH) and _has_another_range(batch, mean, std):
            raise ValueError(
                f"floating-point images must lie in [0, 1], got values from {low:.3g} to "
                f"{high:.3g}. {_likely_cause(low, high, mean or std)}"
            )


def _has_another_range(batch: Tensor, mean: Channels, std: Channels) -> bool:
    """Whether in any image the strays are many, or hold most of the light, as in a dark 0..255."""

    def judge(images: Tensor) -> Tensor:
        values = _denormalize(images.float(), mean, std).flatten(1)
        many = ((values < _LOW) | (values > _HIGH)).float().mean(1) > _STRAY_SHARE
        light = values.clamp(0, 255)
        return (many | (2 * (light * (light > _BLINDING)).sum(1) > light.sum(1))).any()

    images = batch.reshape(-1, *batch.shape[-3:])
    chunks = images.split(block_length(images[0].numel(), images))
    return bool(torch.stack([judge(chunk) for chunk in chunks]).any())


def _likely_cause(low: float, high: float, normalization: Channels) -> str:
    if normalization:
        return "That is after undoing mean= and std=: check that they are the pipeline's own"
    if low >= _LOW and high > _BLINDING:
        return "They look like 0..255 values: divide by 255, or pass uint8"
    return "They look normalised: give the detector the pipeline's mean= and std="


def check_scores(scores: Any, images: Tensor, detector: type) -> Tensor:
    """What `score` returned, in the images' dtype, if it is one plane for each of them."""
    planes = (images.shape[0], 1)
    if not isinstance(scores, Tensor) or scores.ndim != 4 or scores.shape[:2] != planes:
        got = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise ValueError(
            f"{detector.__name__} must give (B, 1, h, w) scores for B = {len(images)} images, "
            f"got {got}"
        )
    return scores.to(images.dtype)


def map_shape(images: Tensor) -> tuple[int, ...]:
    """That of the images, with one channel."""
    return (*images.shape[:-3], 1, *images.shape[-2:])


def new_maps(images: Tensor) -> Tensor:
    """An empty map for each image."""
    return images.new_empty(map_shape(images), dtype=_precision(images))


def _precision(images: Tensor) -> torch.dtype:
    return torch.float64 if images.dtype == torch.float64 else torch.float32


def undo_normalization(images: Tensor, mean: Channels, std: Channels) -> Tensor:
    """Contiguous (B, C, H, W) images: uint8 as it is, and floats in [0, 1] and not in half."""
    images = images.contiguous()
    if images.dtype == torch.uint8:
        return images
    return to_unit_range(_denormalize(images.to(_precision(images)), mean, std))


def to_working(images: Tensor, size: Sequence[int]) -> Tensor:
    """Float RGB in [0, 1] at this size, of images as `undo_normalization` gives them."""
    # Resized first, so that a large 8-bit photograph never exists as floats.
    working = resize(images, size)
    if images.dtype == torch.uint8:
        working = to_unit_range(images) if working is images else working.div_(255)
    return working.expand(-1, 3, -1, -1)


def without_featureless(scores: Tensor, images: Tensor) -> Tensor:
    """The scores, with zeros for each image in which no channel varies by more than rounding."""
    flat = is_flat(images.detach(), _FEATURELESS)
    return torch.where(flat, constant([0], scores), scores) if may_hold(flat) else scores


def _denormalize(images: Tensor, mean: Channels, std: Channels) -> Tensor:
    if mean is None and std is None:
        return images
    channels = images.expand(*images.shape[:-3], 3, -1, -1).unbind(-3)
    steps = zip(channels, list(std or [1.0]) * 3, list(mean or [0.0]) * 3, strict=False)
    return torch.stack([channel * scale + shift for channel, scale, shift in steps], -3)
