"""What every metric accepts, checked once, and the conversions that they share."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from torchsal.ops.dispatch import block_length

LEVELS = 256
EPS = 2.0**-52  # MATLAB's eps, which the published definitions use


def check_maps(maps: Tensor) -> None:
    """Raise unless `maps` is a finite `(..., 1, H, W)` tensor."""
    if not isinstance(maps, Tensor):
        raise TypeError(f"maps must be a tensor, got {type(maps).__name__}")
    if maps.ndim < 3 or maps.shape[-3] != 1:
        raise ValueError(f"maps must have shape (..., 1, H, W), got {tuple(maps.shape)}")
    if maps.is_floating_point():
        if not maps.sum(dtype=torch.float32).isfinite():
            raise ValueError("maps hold NaN or infinite values")
    elif maps.dtype not in (torch.uint8, torch.bool):
        raise TypeError(f"maps must be float, uint8 or bool, got {maps.dtype}")


def check_pair(maps: Tensor, truth: Tensor, truth_name: str) -> None:
    """`check_maps`, and that `truth` has the same shape and device."""
    check_maps(maps)
    if not isinstance(truth, Tensor):
        raise TypeError(f"{truth_name} must be a tensor, got {type(truth).__name__}")
    if truth.shape != maps.shape:
        raise ValueError(
            f"{truth_name} must have the maps' shape {tuple(maps.shape)}, got {tuple(truth.shape)}"
        )
    if truth.device != maps.device:
        raise ValueError(f"maps are on {maps.device}, but {truth_name} on {truth.device}")


def as_planes(tensor: Tensor) -> Tensor:
    """`(..., 1, H, W)` as `(B, H, W)`, detached."""
    return tensor.detach().reshape(-1, *tensor.shape[-2:])


def as_rows(maps: Tensor) -> Tensor:
    """`(..., 1, H, W)` as float64 `(B, H * W)`, detached."""
    return as_planes(maps).flatten(1).double()


def in_chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Split `(..., 1, H, W)` tensors alike, into batches that fit the cache or fill a GPU."""
    count = block_length(tensors[0].shape[-2:].numel(), tensors[0])
    return zip(*(as_planes(tensor)[:, None].split(count) for tensor in tensors), strict=True)


def chunkwise(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Apply a function that has one result for each image to `in_chunks`, and join the results."""
    return torch.cat([function(*chunk) for chunk in in_chunks(*tensors)])


def to_levels(maps: Tensor) -> Tensor:
    """Round `(..., H, W)` maps to the uint8 levels that an image file would hold.

    A float map that leaves [0, 1] is first squeezed into it, so that nothing is clipped.
    """
    if maps.dtype == torch.uint8:
        return maps
    maps = maps.float()
    low = maps.amin((-2, -1), keepdim=True).clamp(max=0)
    high = maps.amax((-2, -1), keepdim=True).clamp(min=1)
    return (maps - low).mul_(255 / (high - low)).round_().to(torch.uint8)


def binarize(masks: Tensor) -> Tensor:
    """`(..., H, W)` masks as bool: above 128 of 255, or above a half if none exceeds 1."""
    if masks.dtype == torch.bool:
        return masks
    unit_range = masks.amax((-2, -1), keepdim=True) <= 1
    if masks.is_floating_point():
        return masks > torch.where(unit_range, 0.5, 128.0)
    return masks > torch.where(unit_range, 0, 128).to(masks.dtype)


def count_values(values: Tensor, bins: int) -> Tensor:
    """Histogram each row of `(B, N)` integers in `[0, bins)`, giving int64 `(B, bins)`."""
    counts = values.new_zeros((len(values), bins), dtype=torch.int64)
    return counts.scatter_add_(1, values.long(), counts.new_ones(()).expand(values.shape))


def at_least(histogram: Tensor) -> Tensor:
    """For each bin of the last dimension, the count in that bin or a higher one."""
    return histogram.flip(-1).cumsum(-1).flip(-1)
