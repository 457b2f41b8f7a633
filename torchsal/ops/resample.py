"""Changing the size of (B, C, H, W) planes."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.filter import Interpolation, resampling_taps
from torchsal.ops.dispatch import fused

_STEEPEST = 32


def fit(size: Sequence[int], longer_side: int) -> tuple[int, int]:
    """The (height, width) with the proportions of `size` and the given longer side."""
    height, width = size
    longer = max(height, width)
    return (
        max(1, (height * longer_side + longer // 2) // longer),
        max(1, (width * longer_side + longer // 2) // longer),
    )


def resize(planes: Tensor, size: Sequence[int], mode: Interpolation = "bilinear") -> Tensor:
    """Resize, with antialiasing when shrinking. Bicubic is Keys' kernel with a = -0.5.

    Resized uint8 planes come back as float32, unrounded.
    """
    if planes.shape[-2] == size[0] and planes.shape[-1] == size[1]:
        return planes
    return interpolate(planes, size[0], size[1], mode)


@fused(cpu="resample:interpolate")
def interpolate(planes: Tensor, height: int, width: int, mode: Interpolation) -> Tensor:
    """`resize`, to another size."""
    planes = planes if planes.is_floating_point() else planes.float()
    rows, columns = planes.shape[-2:]
    if mode == "bilinear" and height >= rows and width >= columns:
        return F.interpolate(planes, (height, width), mode=mode)
    steep = rows > _STEEPEST * height or columns > _STEEPEST * width
    if not (planes.is_cuda and (steep or planes.requires_grad)):
        return F.interpolate(planes, (height, width), mode=mode, antialias=True)
    # CUDA's antialiasing refuses steep reductions, and its backward is not deterministic.
    for size, new_size in (columns, width), (rows, height):
        index, weights = resampling_taps(size, new_size, size / new_size, mode, planes.device)
        planes = (planes[..., index] * weights.to(planes.dtype)).sum(-1).mT
    return planes.contiguous()


@fused(cpu="resample:paint_patches")
def paint_patches(
    grid: Tensor, patch_size: int, size: Sequence[int], mode: Literal["bilinear", "nearest"]
) -> Tensor:
    """Spread one value a patch over the pixels, repeating the edge into the remainder."""
    grid = torch.cat([grid, grid[..., -1:, :]], -2)
    grid = torch.cat([grid, grid[..., -1:]], -1)
    painted_size = (grid.shape[-2] * patch_size, grid.shape[-1] * patch_size)
    painted = F.interpolate(grid, painted_size, mode="nearest-exact" if mode == "nearest" else mode)
    return painted[..., : size[0], : size[1]]
