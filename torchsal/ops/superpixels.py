"""Soft superpixels on square (B, C, S, S) planes, of which the first three are CIELab.

The planes are cut into G×G cells, and each cell seeds one superpixel. A pixel is shared among the
superpixels of the 3×3 cells around its own, so the shares change continuously with the image,
where SLIC's labels jump. A superpixel's *centre* is its offset down and across from the middle of
its cell, in cells, and then its colour: (B, 5 or more, G, G).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.superpixels import FALLOFFS, FAR, HOME_SHARE
from torchsal.ops.backward import Backward
from torchsal.ops.blocks import block_means
from torchsal.ops.constants import constant
from torchsal.ops.dispatch import fused
from torchsal.ops.linalg import product


def seeds(planes: Tensor, grid: int) -> Tensor:
    """The centres of the `grid`×`grid` cells themselves."""
    return F.pad(block_means(planes, planes.shape[-1] // grid), (0, 0, 0, 0, 2, 0))


@fused(
    cpu="superpixels:pool",
    cuda="superpixels:pool",
    backward=Backward(
        ("planes", "centers"),
        uses_result=True,
        cpu="superpixels:pool_backward",
        cuda="superpixels:pool_backward",
    ),
)
def pool(planes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    """One round of soft k-means: the new (B, 2 + C, G, G) centres and (B, 1, G, G) areas in cells.

    Planes after the third are averaged too, and do not affect the shares.
    """
    grid = centers.shape[-1]
    pixels = _pixels(planes, grid)
    given = product(_shares(pixels, centers), pixels.mT) / pixels.shape[-1]
    given = given - given[..., :1] * _steps(1, planes.shape[1], planes)
    totals = F.fold(given.permute(0, 3, 2, 1).flatten(1, 2), (grid, grid), 3, padding=1)
    return totals[:, 1:] / totals[:, :1], totals[:, :1]


@fused(
    cpu="superpixels:paint",
    cuda="superpixels:paint",
    backward=Backward(
        ("planes", "centers", "values"),
        cpu="superpixels:paint_backward",
        cuda="superpixels:paint_backward",
    ),
)
def paint(planes: Tensor, centers: Tensor, values: Tensor) -> Tensor:
    """(B, 1, S, S): the (B, 1, G, G) values of the superpixels, spread over (B, 3, S, S) planes."""
    side, grid = planes.shape[-1], centers.shape[-1]
    painted = product(_around(values, 0).mT, _shares(_pixels(planes, grid), centers))
    cells = painted.view(-1, grid, grid, side // grid, side // grid)
    return cells.transpose(2, 3).reshape(-1, 1, side, side)


def _pixels(planes: Tensor, grid: int) -> Tensor:
    """(B, G×G, 3 + C, pixels of a cell): 1, the offsets from the cell's middle, and the planes."""
    cell = planes.shape[-1] // grid
    cells = planes.unflatten(3, (grid, cell)).unflatten(2, (grid, cell)).permute(0, 2, 4, 1, 3, 5)
    offsets = [(pixel + 0.5) / cell - 0.5 for pixel in range(cell)]
    places = [1.0] * cell**2 + [y for y in offsets for _ in offsets] + offsets * cell
    fixed = constant(places, planes).view(3, -1).expand(planes.shape[0], grid**2, -1, -1)
    return torch.cat([fixed, cells.flatten(4).flatten(1, 2)], 2)


def _shares(pixels: Tensor, centers: Tensor) -> Tensor:
    """(B, G×G, 9, pixels of a cell): each pixel's share in the superpixels around its cell."""
    around = _around(centers[:, :5], FAR) + _steps(0, 3, centers)
    # -|p - c|² is 2 p·c - |c|², but for a term that all nine have.
    slopes = around * constant(FALLOFFS, centers)
    terms = torch.cat([-(slopes * around).sum(3, keepdim=True), 2 * slopes], 3)
    logits = product(terms, pixels[:, :, :6])
    # Not `softmax`, which onnxruntime takes five times as long for, with its subnormal numbers.
    powers = (logits - logits.detach().amax(2, keepdim=True)).clamp(min=-30).exp()
    home = constant([HOME_SHARE * (k == 4) for k in range(9)], centers)
    return home[:, None] + powers * ((1 - HOME_SHARE) / powers.sum(2, keepdim=True))


def _around(values: Tensor, outside: float) -> Tensor:
    """(B, G×G, 9, C): the (B, C, G, G) values around each cell."""
    windows = F.pad(values, (1, 1, 1, 1), value=outside).unfold(2, 3, 1).unfold(3, 3, 1)
    return windows.permute(0, 2, 3, 4, 5, 1).flatten(3, 4).flatten(1, 2)


def _steps(before: int, after: int, like: Tensor) -> Tensor:
    """(9, before + 2 + after): how far down and across the cells around lie, between zeros."""
    rows = [[0] * before + [k // 3 - 1, k % 3 - 1] + [0] * after for k in range(9)]
    return constant([step for row in rows for step in row], like).view(9, -1)
