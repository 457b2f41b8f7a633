"""Soft superpixels, a row of cells at a time, so that the inner loops run along whole rows."""

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.elementary import one_minus_exp2
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.ops.superpixels import HOME_SHARE

_FAR = 1e6  # the centre of a superpixel beyond the edge
_LOG2_E = float32(np.log2(np.e))


@inline
def _spread(values: ndarray, row: int, outside: float, around: ndarray) -> None:
    """Fill (9, S) `around` with the (G, G) values around each pixel in a row of cells."""
    grid = len(values)
    cell = around.shape[1] // grid
    for k in range(9):
        y = row + k // 3 - 1
        for column in range(grid):
            x = column + k % 3 - 1
            value = values[y, x] if 0 <= y < grid and 0 <= x < grid else float32(outside)
            for at in range(np.uint64(column * cell), np.uint64((column + 1) * cell)):
                around[k, at] = value


@jit
def _assign(start: int, stop: int, planes: ndarray, centers: ndarray, out: ndarray) -> None:
    _, channels, _, size = planes.shape
    grid = centers.shape[-1]
    around, shares = np.empty((channels, 9, size), float32), np.empty((9, size), float32)
    least, total = np.empty(size, float32), np.empty(size, float32)
    for job in range(start, stop):
        image, row = divmod(job, grid)
        for channel in range(channels):
            _spread(centers[image, channel], row, _FAR, around[channel])
        for y in range(row * size // grid, (row + 1) * size // grid):
            for x in range(size):
                least[x], total[x] = np.inf, 0
            for k in range(9):
                for x in range(size):
                    shares[k, x] = 0
                for channel in range(channels):
                    for x in range(size):
                        step = planes[image, channel, y, x] - around[channel, k, x]
                        shares[k, x] += step * step
                for x in range(size):
                    least[x] = shares[k, x] if shares[k, x] < least[x] else least[x]
            for k in range(9):
                for x in range(size):
                    shares[k, x] = float32(1) - one_minus_exp2((shares[k, x] - least[x]) * _LOG2_E)
                    total[x] += shares[k, x]
            for x in range(size):
                total[x] = float32(1 - HOME_SHARE) / total[x]
            for k in range(9):
                home = float32(HOME_SHARE if k == 4 else 0)
                for x in range(size):
                    out[image, k, y, x] = shares[k, x] * total[x] + home


@jit
def _cell_totals(start: int, stop: int, shares: ndarray, planes: ndarray, out: ndarray) -> None:
    """`out[image, k, row, column]`: what a cell gives its k-th superpixel; the area comes last."""
    _, channels, _, size = planes.shape
    grid = out.shape[2]
    cell = size // grid
    sums = np.empty((channels + 1, size), float32)
    for job in range(start, stop):
        image, row = divmod(job, grid)
        for k in range(9):
            sums.fill(0)
            for y in range(row * cell, (row + 1) * cell):
                for channel in range(channels):
                    for x in range(size):
                        sums[channel, x] += shares[image, k, y, x] * planes[image, channel, y, x]
                for x in range(size):
                    sums[channels, x] += shares[image, k, y, x]
            for channel in range(channels + 1):
                for offset in range(np.uint64(cell)):
                    for column in range(np.uint64(grid)):
                        at = column * np.uint64(cell) + offset
                        out[image, k, row, column, channel] += sums[channel, at]


@jit
def _gather(start: int, stop: int, totals: ndarray, cell: int, means: ndarray, areas: ndarray) -> None:
    _, channels, grid, _ = means.shape
    sums = np.empty(channels + 1, float32)
    for job in range(start, stop):
        image, row = divmod(job, grid)
        for column in range(grid):
            sums.fill(0)
            for k in range(9):
                y, x = row - k // 3 + 1, column - k % 3 + 1
                if 0 <= y < grid and 0 <= x < grid:
                    for channel in range(channels + 1):
                        sums[channel] += totals[image, k, y, x, channel]
            areas[image, 0, row, column] = sums[channels] / cell**2
            for channel in range(channels):
                means[image, channel, row, column] = sums[channel] / sums[channels]


@jit
def _paint(start: int, stop: int, shares: ndarray, values: ndarray, out: ndarray) -> None:
    size, grid = out.shape[-1], values.shape[-1]
    around = np.empty((9, size), float32)
    for job in range(start, stop):
        image, row = divmod(job, grid)
        _spread(values[image, 0], row, 0.0, around)
        for y in range(row * size // grid, (row + 1) * size // grid):
            for k in range(9):
                for x in range(size):
                    out[image, 0, y, x] += shares[image, k, y, x] * around[k, x]


def assign(planes: Tensor, centers: Tensor) -> Tensor:
    out = planes.new_empty(len(planes), 9, *planes.shape[-2:])
    parallel(_assign, len(planes) * centers.shape[-1], planes, centers, out)
    return out


def pool(memberships: Tensor, planes: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    count, channels, _, size = planes.shape
    totals = planes.new_zeros(count, 9, grid, grid, channels + 1)
    means, areas = (planes.new_empty(count, depth, grid, grid) for depth in (channels, 1))
    parallel(_cell_totals, count * grid, memberships, planes, totals)
    parallel(_gather, count * grid, totals, size // grid, means, areas)
    return means, areas


def paint(memberships: Tensor, values: Tensor) -> Tensor:
    out = values.new_zeros(len(values), 1, *memberships.shape[-2:])
    parallel(_paint, len(values) * values.shape[-1], memberships, values, out)
    return out
