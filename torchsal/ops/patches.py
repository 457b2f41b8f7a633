"""Cutting (B, C, H, W) planes into patches that do not overlap."""

import torch
from torch import Tensor

from torchsal.ops.dispatch import fused


@fused(cpu="patches:centered_patches", cuda="patches:centered_patches")
def centered_patches(planes: Tensor, size: int) -> Tensor:
    """(B, L, C·size²): the patches from the top left, row by row, less their mean patch."""
    squares = planes.unfold(2, size, size).unfold(3, size, size)
    patches = squares.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
    return patches - patches.mean(1, keepdim=True)


def grid_positions(rows: int, columns: int, like: Tensor) -> Tensor:
    """(rows·columns, 2): the row and column of each cell, in the dtype and device of `like`."""
    cells = torch.arange(rows * columns, device=like.device)
    row = cells // columns
    return torch.stack([row, cells - row * columns], 1).to(like.dtype)
