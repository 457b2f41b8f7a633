"""Changing the size of (B, C, H, W) planes."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.filter import Interpolation, resampling_axes
from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused
from torchsal.ops.maps import stretch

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
    return resample(planes, size, mode, None)


@fused(cpu="resample:resize_and_stretch")
def resize_and_stretch(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Each plane at `size`, and then stretched to [0, 1]."""
    resized = resize(maps, size)
    # In place if it may be: allocating a large map costs more than this.
    return stretch(resized, reuse=resized is not maps and not resized.requires_grad)


def paint_patches(
    grid: Tensor, patch_size: int, size: Sequence[int], mode: Literal["bilinear", "nearest"]
) -> Tensor:
    """Spread one value a patch over the pixels, repeating the edge into the remainder."""
    if mode == "nearest":
        return _magnify(grid, size, "nearest-exact", patch_size)
    return resample(grid, size, mode, patch_size)


@fused(
    Backward(["planes"], cpu="resample:resample_backward", cuda="resample:resample_backward"),
    cpu="resample:resample",
    cuda="resample:resample",
)
def resample(
    planes: Tensor, size: Sequence[int], mode: Interpolation, magnification: int | None
) -> Tensor:
    """`resize`; or with a `magnification`, `paint_patches`."""
    planes = planes if planes.is_floating_point() else planes.float()
    if magnification:
        return _magnify(planes, size, mode, magnification)
    (rows, columns), (height, width) = planes.shape[-2:], size
    if mode == "bilinear" and height >= rows and width >= columns:
        return F.interpolate(planes, (height, width), mode=mode)
    steep = rows > _STEEPEST * height or columns > _STEEPEST * width
    if planes.is_cpu or not (steep or planes.requires_grad):
        return F.interpolate(planes, (height, width), mode=mode, antialias=True)
    # On a GPU, antialiasing refuses steep reductions, and has no deterministic backward.
    for axis in reversed(resampling_axes(planes, size, mode, None)):
        index, weights = axis.taps(planes)
        planes = (planes[..., index] * weights).sum(-1).mT
    return planes.contiguous()


def _magnify(grid: Tensor, size: Sequence[int], mode: str, factor: int) -> Tensor:
    grid = torch.cat([grid, grid[..., -1:, :]], -2)
    grid = torch.cat([grid, grid[..., -1:]], -1)
    painted = F.interpolate(grid, (grid.shape[-2] * factor, grid.shape[-1] * factor), mode=mode)
    return painted[..., : size[0], : size[1]]
