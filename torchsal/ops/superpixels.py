"""Soft superpixels on square (B, C, S, S) planes.

The planes are cut into G×G cells, and each cell seeds one superpixel. A pixel is shared among the
superpixels of the 3×3 cells around its own: *memberships* are (B, 9, S, S) and sum to 1 a pixel.
Being soft, they change continuously with the image, where SLIC's labels jump.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import Backend, fused

#: Every pixel gives this much to its own cell's superpixel, so that none is ever empty.
HOME_SHARE = 1e-3


def soft_superpixels(planes: Tensor, grid: int, rounds: int, *, backend: Backend = "auto") -> Tensor:
    """Memberships from `rounds` of soft k-means, which runs at half the size.

    `planes` holds colour and position, scaled so that a distance of 1 is a clear difference.
    S is a multiple of 2·`grid`.
    """
    half = F.avg_pool2d(planes, 2)
    centers = F.avg_pool2d(half, half.shape[-1] // grid)
    for _ in range(rounds):
        centers, _ = pool(assign(half, centers, backend=backend), half, grid, backend=backend)
    return assign(planes, centers, backend=backend)


@fused
def assign(planes: Tensor, centers: Tensor) -> Tensor:
    """Memberships in proportion to exp(-squared distance) from the (B, C, G, G) centres."""
    grid = centers.shape[-1]
    outside = _around(torch.ones_like(centers[:1, 0])) == 0
    pairs = zip(_cells(planes, grid).split(1, 1), centers.unbind(1), strict=True)
    distances = torch.where(outside, torch.inf, 0).to(planes.dtype)
    for plane, center in pairs:
        distances = distances + (plane - _around(center)).square()
    shares = (-distances).softmax(1)
    home = torch.arange(9, device=planes.device).view(9, 1, 1, 1, 1) == 4
    return shares.lerp(home.to(planes.dtype), HOME_SHARE).view(-1, 9, *planes.shape[-2:])


@fused
def pool(memberships: Tensor, planes: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """Each superpixel's (B, C, G, G) mean of the planes, and its (B, 1, G, G) area in cells."""
    shares = _cells(memberships, grid)

    def total(values: Tensor) -> Tensor:
        return F.fold(values.mean((3, 5)).flatten(2), (grid, grid), 3, padding=1)

    areas = total(shares)
    totals = [total(shares * plane) for plane in _cells(planes, grid).split(1, 1)]
    return torch.cat(totals, 1) / areas, areas


@fused
def paint(memberships: Tensor, values: Tensor) -> Tensor:
    """(B, 1, S, S): the superpixels' (B, 1, G, G) values, spread over their pixels."""
    painted = (_cells(memberships, values.shape[-1]) * _around(values[:, 0])).sum(1)
    return painted.view(-1, 1, *memberships.shape[-2:])


def _cells(planes: Tensor, grid: int) -> Tensor:
    """(B, C, G, S/G, G, S/G)."""
    return planes.unflatten(3, (grid, -1)).unflatten(2, (grid, -1))


def _around(values: Tensor) -> Tensor:
    """(B, 9, G, 1, G, 1): the (B, G, G) values around each cell, and zeros beyond the edge."""
    grid = values.shape[-1]
    return F.unfold(values[:, None], 3, padding=1).view(-1, 9, grid, 1, grid, 1)
