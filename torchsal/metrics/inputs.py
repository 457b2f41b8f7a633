"""What every metric accepts, checked once, and the conversions that they share."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from torchsal.ops.dispatch import block_length
from torchsal.ops.maps import extremes, to_bytes, widened

LEVELS = 256
EPS = 2.0**-52  # MATLAB's eps, which the published definitions use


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
    """`check_maps`, and that `truth` is finite and has the same shape and device."""
    check_maps(maps)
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
    if values.is_floating_point() and values.numel():
        low, high = values.detach().aminmax()
        if not (low.isfinite() & high.isfinite()):
            raise ValueError(f"{name} hold NaN or infinite values")


def as_planes(tensor: Tensor) -> Tensor:
    """`(..., 1, H, W)` as `(B, H, W)`."""
    return tensor.reshape(-1, *tensor.shape[-2:])


def as_rows(maps: Tensor) -> Tensor:
    """`(..., 1, H, W)` as `widened` `(B, H * W)`."""
    return widened(as_planes(maps).flatten(1))


def in_chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Split `(..., 1, H, W)` tensors alike, into batches that fit the cache or fill a GPU."""
    count = block_length(tensors[0].shape[-2:].numel(), tensors[0])
    return zip(*(as_planes(tensor)[:, None].split(count) for tensor in tensors), strict=True)


def chunkwise(function: Callable[..., Tensor], *tensors: Tensor, gradients: bool = False) -> Tensor:
    """Apply a function that has one result for each image to `in_chunks`, and join the results."""
    tensors = tensors if gradients else tuple(tensor.detach() for tensor in tensors)
    return torch.cat([function(*chunk) for chunk in in_chunks(*tensors)])


def to_levels(maps: Tensor) -> Tensor:
    """`(..., H, W)` maps as the uint8 levels that an image file would hold.

    A float map that they would round is stretched first, so that its scale does not matter. A
    constant one keeps its value.
    """
    if not maps.is_floating_point():
        return to_bytes(maps)
    maps = maps.detach().to(torch.promote_types(maps.dtype, torch.float32))
    low, high = extremes(maps).split(1, -1)
    if maps.is_cpu and low.eq(0).all() and high.eq(1).all():  # As every detector's maps are.
        return to_bytes(maps)
    rounding = (255 * maps).add_(0.5).frac_().sub_(0.5).abs_().amax((-2, -1), keepdim=True)
    fits = (rounding < 1e-3) & (low >= 0) & (high <= 1) & (255 * (high - low) > 0.5)
    stays = fits | (high == low)
    offset = torch.where(stays, low - low.clamp(0, 1), low)
    return to_bytes((maps - offset).div_(torch.where(stays, 1, high - low)))


def at_least(histogram: Tensor) -> Tensor:
    """For each bin of the last dimension, the count in that bin or a higher one."""
    return histogram.flip(-1).cumsum(-1).flip(-1)
