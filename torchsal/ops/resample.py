"""Changing the size of (B, C, H, W) planes."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F


def fit(size: Sequence[int], longer_side: int) -> tuple[int, int]:
    """The (height, width) with the proportions of `size` and the given longer side."""
    height, width = size
    longer = max(height, width)
    return (
        max(1, (height * longer_side + longer // 2) // longer),
        max(1, (width * longer_side + longer // 2) // longer),
    )


def resize(
    planes: Tensor, size: Sequence[int], mode: Literal["bilinear", "bicubic"] = "bilinear"
) -> Tensor:
    """Resize, with antialiasing when shrinking. Bicubic is Keys' kernel with a = -0.5."""
    (height, width), (new_height, new_width) = planes.shape[-2:], size
    if height == new_height and width == new_width:
        return planes
    if mode == "bilinear" and new_height >= height and new_width >= width:
        return F.interpolate(planes, (new_height, new_width), mode=mode)
    if planes.requires_grad and planes.is_cuda:
        # The antialiased backward on CUDA is not deterministic; a matrix product's is.
        rows, columns = (
            _weights(*pair, mode, planes) for pair in zip((height, width), size, strict=True)
        )
        return (rows.T @ planes.double() @ columns).to(planes.dtype)
    return F.interpolate(planes, (new_height, new_width), mode=mode, antialias=True)


def _weights(size: int, new_size: int, mode: str, like: Tensor) -> Tensor:
    identity = torch.eye(size, dtype=torch.float64, device=like.device)[None, None]
    return F.interpolate(identity, (size, new_size), mode=mode, antialias=True)[0, 0]


def paint_patches(
    grid: Tensor, patch_size: int, size: Sequence[int], mode: Literal["bilinear", "nearest"]
) -> Tensor:
    """Spread one value a patch over the pixels, repeating the edge into the remainder."""
    grid = torch.cat([grid, grid[..., -1:, :]], -2)
    grid = torch.cat([grid, grid[..., -1:]], -1)
    painted_size = (grid.shape[-2] * patch_size, grid.shape[-1] * patch_size)
    painted = F.interpolate(grid, painted_size, mode="nearest-exact" if mode == "nearest" else mode)
    return painted[..., : size[0], : size[1]]
