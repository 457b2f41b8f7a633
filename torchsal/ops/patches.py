"""Cutting (B, C, H, W) planes into patches that do not overlap, and painting those again."""

import functools
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused
from torchsal.ops.resample import paint_patches


@fused(
    Backward(["planes"], cpu="patches:patches_backward", cuda="patches:patches_backward"),
    cpu="patches:centered_patches",
    cuda="patches:centered_patches",
)
def centered_patches(planes: Tensor, size: int) -> Tensor:
    """(B, L, C·size²): the patches from the top left, row by row, less their mean patch."""
    rows, columns = planes.shape[2] // size, planes.shape[3] // size
    covered = planes[..., : rows * size, : columns * size]
    squares = covered.unflatten(3, (columns, size)).unflatten(2, (rows, size))
    patches = squares.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
    return patches - patches.mean(1, keepdim=True)


@fused(cpu="patches:patch_positions")
def patch_positions(planes: Tensor, size: int) -> Tensor:
    """(L, 2): where each of the `centered_patches` lies, in shares of the longer side."""
    height, width = planes.shape[2:]
    return grid_positions(height // size, width // size, planes) * (size / max(height, width))


@fused(cpu="patches:paint_scales")
def paint_scales(
    values: Tensor, sizes: Sequence[int], size: Sequence[int], mode: Literal["bilinear", "nearest"]
) -> Tensor:
    """(B, 1, H, W): the mean of `paint_patches` over the patch sizes.

    The (B, N) values hold the grid of each size in turn.
    """
    shapes = [(size[0] // side, size[1] // side) for side in sizes]
    grids = (values / len(sizes)).split([rows * columns for rows, columns in shapes], 1)
    scales = (
        paint_patches(grid.unflatten(1, (1, *shape)), side, size, mode)
        for grid, shape, side in zip(grids, shapes, sizes, strict=True)
    )
    return functools.reduce(torch.add, scales)


def grid_positions(rows: int, columns: int, like: Tensor) -> Tensor:
    """(rows·columns, 2): the row and column of each cell, in the dtype and device of `like`."""
    cells = torch.arange(rows * columns, device=like.device)
    row = cells // columns
    return torch.stack([row, cells - row * columns], 1).to(like.dtype)
