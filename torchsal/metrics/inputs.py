"""What every metric accepts, checked once, and the conversions that they share."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, cast

import torch
from torch import Tensor

from torchsal.kernels.scoring import LEVELS as LEVELS
from torchsal.ops.dispatch import block_length
from torchsal.ops.levels import quantize
from torchsal.ops.maps import to_bytes, widened

Value = TypeVar("Value")


class once(Generic[Value]):
    """`functools.cached_property`, which in Python 3.11 lets only one thread at a time compute."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        value = vars(instance)[self.method.__name__] = self.method(instance)
        return value


def check_maps(maps: Tensor) -> None:
    """Raise unless `maps` is a finite `(..., 1, H, W)` tensor."""
    if not isinstance(maps, Tensor):
        raise TypeError(f"maps must be a tensor, got {type(maps).__name__}")
    if maps.ndim < 3 or maps.shape[-3] != 1:
        raise ValueError(f"maps must have shape (..., 1, H, W), got {tuple(maps.shape)}")
    if 0 in maps.shape[-2:]:
        raise ValueError(f"a map needs at least one pixel, got shape {tuple(maps.shape)}")
    if not maps.is_floating_point() and maps.dtype not in (torch.uint8, torch.bool):
        raise TypeError(f"maps must be float, uint8 or bool, got {maps.dtype}")
    _check_finite(maps, "maps")


def check_pair(maps: Tensor, truth: Tensor, truth_name: str) -> None:
    """`check_maps` and `check_truth`."""
    check_maps(maps)
    check_truth(maps, truth, truth_name)


def check_truth(maps: Tensor, truth: Tensor, truth_name: str) -> None:
    """Raise unless `truth` is finite, and has the shape and the device of checked maps."""
    if not isinstance(truth, Tensor):
        raise TypeError(f"{truth_name} must be a tensor, got {type(truth).__name__}")
    if truth.shape != maps.shape:
        raise ValueError(
            f"{truth_name} must have the maps' shape {tuple(maps.shape)}, got {tuple(truth.shape)}"
        )
    if truth.device != maps.device:
        raise ValueError(f"maps are on {maps.device}, but {truth_name} on {truth.device}")
    _check_finite(truth, truth_name)


def _check_finite(values: Tensor, name: str) -> None:
    # A finite sum settles it in one pass, but finite values may overflow theirs.
    if not values.is_floating_point() or math.isfinite(values.detach().sum().item()):
        return
    if not values.isfinite().all():
        raise ValueError(f"{name} hold NaN or infinite values")


def as_planes(tensor: Tensor) -> Tensor:
    """`(..., 1, H, W)` as `(B, H, W)`."""
    return tensor if tensor.ndim == 3 else tensor.reshape(-1, *tensor.shape[-2:])


def flattened(tensor: Tensor) -> Tensor:
    """`(..., 1, H, W)` as `(B, H * W)`."""
    return tensor.reshape(-1, tensor.shape[-2] * tensor.shape[-1])


def as_rows(maps: Tensor) -> Tensor:
    """That, `widened`."""
    return widened(flattened(maps))


def in_chunks(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Split `(..., 1, H, W)` tensors alike, into `(B, H, W)` that fit the cache or fill a GPU."""
    planes = tuple(map(as_planes, tensors))
    images, height, width = planes[0].shape
    count = 1 if images == 1 else block_length(height * width, planes[0])
    if images <= count:
        return [planes]
    return zip(*(x.split(count) for x in planes), strict=True)


def chunkwise(function: Callable[..., Tensor], *tensors: Tensor, gradients: bool = False) -> Tensor:
    """Apply a function that has one result for each image to `in_chunks`, and join the results."""
    tensors = tuple(x.detach() if x.requires_grad and not gradients else x for x in tensors)
    results = [function(*chunk) for chunk in in_chunks(*tensors)]
    return results[0] if len(results) == 1 else torch.cat(results)


def to_levels(maps: Tensor) -> Tensor:
    """`(..., H, W)` maps as the uint8 levels that an image file would hold.

    A float map that they would round is stretched first, so that its scale does not matter. A
    constant one keeps its value.
    """
    if not maps.is_floating_point():
        return to_bytes(maps)
    return quantize(maps.detach().to(torch.promote_types(maps.dtype, torch.float32)))
