"""Soft superpixels. The inner loops run over the cells, for the same pixel of each.

Cells lie in a flat list with a gap after each row, so that every neighbour is a fixed step away.
"""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.elementary import one_minus_exp2
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.superpixels import CELL_STEP, COLOR_STEP, HOME_SHARE

_SETTINGS = np.array([np.log2(np.e) / CELL_STEP**2, np.log2(np.e) / COLOR_STEP**2, HOME_SHARE], "f")
_FAR = 1e6  # the centre of a superpixel beyond the edge
_PARTS = 2  # jobs an image; fixed, so that the sums do not depend on the number of threads


@inline
def _lanes(grid: int) -> int:
    """The length of the list, rounded up to whole vectors."""
    return (grid * (grid + 1) + 31) // 32 * 32


@inline
def _lay_out(values: ndarray, outside: float) -> ndarray:
    """(C, G, G) values as lists in which cell `at` finds neighbour k at `at + _step(k)`."""
    channels, grid, _ = values.shape
    lists = np.empty((channels, _lanes(grid) + 2 * grid + 4), float32)
    lists.fill(outside)
    for channel in range(channels):
        for row in range(grid):
            for column in range(grid):
                lists[channel, (row + 1) * (grid + 1) + column + 1] = values[channel, row, column]
    return lists


@inline
def _step(k: int, grid: int) -> uint64:
    return uint64(k // 3 * (grid + 1) + k % 3)


@inline
def _offset(pixel: int, cell: int, neighbor: int) -> float32:
    return float32((pixel + 0.5) / cell + 0.5 - neighbor)


@inline
def _share_out(
    planes: ndarray,
    centers: ndarray,
    grid: int,
    y: int,
    x: int,
    settings: ndarray,
    pixels: ndarray,
    shares: ndarray,
) -> None:
    """Read pixel (y, x) of every cell into `pixels`, and its shares into nine rows of `shares`."""
    cell, lanes = planes.shape[-1] // grid, uint64(shares.shape[1])
    by_place, by_color, home_share = settings[0], settings[1], settings[2]
    for channel in range(len(planes)):
        for row in range(grid):
            for column in range(grid):
                value = planes[channel, uint64(row * cell + y), uint64(column * cell + x)]
                pixels[channel, uint64(row * (grid + 1) + column)] = value
    least, total = shares[9], shares[10]
    least.fill(np.inf)
    total.fill(0)
    for k in range(9):
        step, down, across = _step(k, grid), _offset(y, cell, k // 3), _offset(x, cell, k % 3)
        for at in range(lanes):
            dy, dx = down - centers[0, at + step], across - centers[1, at + step]
            dl = pixels[0, at] - centers[2, at + step]
            da = pixels[1, at] - centers[3, at + step]
            db = pixels[2, at] - centers[4, at + step]
            shares[k, at] = by_place * (dy * dy + dx * dx) + by_color * (
                dl * dl + da * da + db * db
            )
        for at in range(lanes):
            least[at] = shares[k, at] if shares[k, at] < least[at] else least[at]
    for k in range(9):
        for at in range(lanes):
            share = float32(1) - one_minus_exp2(shares[k, at] - least[at])
            shares[k, at] = share
            total[at] += share
    for at in range(lanes):
        total[at] = (float32(1) - home_share) / total[at]
    for k in range(9):
        home = home_share if k == 4 else float32(0)
        for at in range(lanes):
            shares[k, at] = shares[k, at] * total[at] + home


@jit
def _pool(
    start: int, stop: int, planes: ndarray, centers: ndarray, settings: ndarray, out: ndarray
) -> None:
    """`out[image, part]`: sums of 1, the offsets and the planes over a part of each cell."""
    channels, grid = planes.shape[1], centers.shape[-1]
    cell, lanes = planes.shape[-1] // grid, uint64(_lanes(grid))
    pixels, shares = np.zeros((channels, lanes), float32), np.zeros((11, lanes), float32)
    inside = np.zeros(lanes, float32)
    for at in range(grid * (grid + 1)):
        inside[at] = at % (grid + 1) < grid
    for job in range(start, stop):
        image, part = divmod(job, _PARTS)
        around = _lay_out(centers[image], _FAR)
        totals = np.zeros((3 + channels, around.shape[1]), float32)
        for pixel in range(part, cell * cell, _PARTS):
            y, x = divmod(pixel, cell)
            _share_out(planes[image], around, grid, y, x, settings, pixels, shares)
            for k in range(9):
                step = _step(k, grid)
                for channel in range(3):
                    factor = (float32(1), _offset(y, cell, k // 3), _offset(x, cell, k % 3))[
                        channel
                    ]
                    for at in range(lanes):
                        totals[channel, at + step] += shares[k, at] * inside[at] * factor
                for channel in range(channels):
                    for at in range(lanes):
                        totals[3 + channel, at + step] += shares[k, at] * pixels[channel, at]
        for channel in range(3 + channels):
            for row in range(grid):
                for column in range(grid):
                    at = (row + 1) * (grid + 1) + column + 1
                    out[image, part, channel, row, column] = totals[channel, at]


@jit
def _paint(
    start: int,
    stop: int,
    planes: ndarray,
    centers: ndarray,
    values: ndarray,
    settings: ndarray,
    out: ndarray,
) -> None:
    grid = centers.shape[-1]
    cell, lanes = planes.shape[-1] // grid, uint64(_lanes(grid))
    pixels, shares = np.zeros((3, lanes), float32), np.zeros((11, lanes), float32)
    painted = np.empty(lanes, float32)
    for job in range(start, stop):
        image, y = divmod(job, cell)
        around, paints = _lay_out(centers[image], _FAR), _lay_out(values[image], 0.0)
        for x in range(cell):
            _share_out(planes[image, :3], around, grid, y, x, settings, pixels, shares)
            painted.fill(0)
            for k in range(9):
                step = _step(k, grid)
                for at in range(lanes):
                    painted[at] += shares[k, at] * paints[0, at + step]
            for row in range(grid):
                for column in range(grid):
                    value = painted[uint64(row * (grid + 1) + column)]
                    out[image, 0, uint64(row * cell + y), uint64(column * cell + x)] = value


def pool(planes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    (count, channels, _, size), grid = planes.shape, centers.shape[-1]
    out = planes.new_empty(count, _PARTS, 3 + channels, grid, grid)
    parallel(_pool, count * _PARTS, planes, centers, _SETTINGS, out)
    pixels, totals = out.sum(1).split([1, 2 + channels], 1)
    return totals / pixels, pixels / (size // grid) ** 2


def paint(planes: Tensor, centers: Tensor, values: Tensor) -> Tensor:
    out = planes.new_empty(len(planes), 1, *planes.shape[-2:])
    rows = len(planes) * planes.shape[-1] // centers.shape[-1]
    parallel(_paint, rows, planes, centers, values, _SETTINGS, out)
    return out
