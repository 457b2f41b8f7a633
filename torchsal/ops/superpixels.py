"""Soft superpixels on square (B, C, S, S) planes, of which the first three are CIELab.

The planes are cut into G×G cells, and each cell seeds one superpixel. A pixel is shared among the
superpixels of the 3×3 cells around its own, so the shares change continuously with the image,
where SLIC's labels jump. A superpixel's *centre* is its offset down and across from the middle of
its cell, in cells, and then its colour: (B, 5 or more, G, G).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.superpixels import CELL_STEP, COLOR_STEP, HOME_SHARE
from torchsal.ops.dispatch import fused


def seeds(planes: Tensor, grid: int) -> Tensor:
    """The centres of the `grid`×`grid` cells themselves."""
    return F.pad(F.avg_pool2d(planes, planes.shape[-1] // grid), (0, 0, 0, 0, 2, 0))


@fused(cpu="superpixels:pool", cuda="superpixels:pool")
def pool(planes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    """One round of soft k-means: the new (B, 2 + C, G, G) centres and (B, 1, G, G) areas in cells.

    Planes after the third are averaged too, and do not affect the shares.
    """
    grid = centers.shape[-1]
    shares = _shares(planes, centers)
    values = [*_offsets(planes, grid), *_cells(planes, grid).split(1, 1)]
    given = torch.stack([shares.mean(-1), *((shares * value).mean(-1) for value in values)], 1)
    # The superpixel at k receives what the cells opposite to k give.
    given = F.pad(given, (1, 1, 1, 1))
    totals = torch.stack(
        [given[:, :, 8 - k, k // 3 : k // 3 + grid, k % 3 : k % 3 + grid] for k in range(9)]
    ).sum(0)
    return totals[:, 1:] / totals[:, :1], totals[:, :1]


@fused(cpu="superpixels:paint", cuda="superpixels:paint")
def paint(planes: Tensor, centers: Tensor, values: Tensor) -> Tensor:
    """(B, 1, S, S): the superpixels' (B, 1, G, G) values, spread over their pixels."""
    painted = (_shares(planes, centers) * _around(values, 0)[0]).sum(1)
    return F.pixel_shuffle(painted.permute(0, 3, 1, 2), planes.shape[-1] // values.shape[-1])


def _shares(planes: Tensor, centers: Tensor) -> Tensor:
    """(B, 9, G, G, pixels of a cell): each pixel's share in the superpixels around its cell."""
    grid = centers.shape[-1]
    pixels = [*_offsets(planes, grid), *_cells(planes[:, :3], grid).split(1, 1)]
    steps = (CELL_STEP,) * 2 + (COLOR_STEP,) * 3
    logits = _around(torch.zeros_like(centers[:1, :1]), -torch.inf)[0]
    for pixel, center, step in zip(pixels, _around(centers[:, :5], 0), steps, strict=True):
        difference = pixel - center
        logits = logits.addcmul(difference, difference, value=-1 / step**2)
    home = torch.arange(9, device=planes.device).view(9, 1, 1, 1) == 4
    return logits.softmax(1).lerp(home.to(planes.dtype), HOME_SHARE)


def _cells(planes: Tensor, grid: int) -> Tensor:
    """(B, C, G, G, pixels of a cell)."""
    return planes.unflatten(3, (grid, -1)).unflatten(2, (grid, -1)).transpose(3, 4).flatten(4)


def _offsets(planes: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """Two (9, 1, 1, pixels of a cell): how far down and across pixels lie from the cells around."""
    cell = planes.shape[-1] // grid
    steps = torch.arange(3 * cell, dtype=planes.dtype, device=planes.device).view(3, cell).flip(0)
    steps = (steps + 0.5) / cell - 1.5
    down, across = torch.broadcast_tensors(steps[:, None, :, None], steps[:, None])
    return down.reshape(9, 1, 1, -1), across.reshape(9, 1, 1, -1)


def _around(values: Tensor, outside: float) -> tuple[Tensor, ...]:
    """For each channel of (B, C, G, G) values, the (B, 9, G, G, 1) values around each cell."""
    grid = values.shape[-1]
    windows = F.pad(values, (1, 1, 1, 1), value=outside).unfold(2, grid, 1).unfold(3, grid, 1)
    return windows.flatten(2, 3)[..., None].unbind(1)
