"""Superpixels' descriptors, an image to a thread."""

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.figure import TINY


@inline
def _dot(rows: ndarray, first: int, second: int) -> float32:
    total = float32(0)
    for at in range(rows.shape[1]):
        total += rows[first, at] * rows[second, at]
    return total


@jit
def _descriptors(
    start: int,
    stop: int,
    centers: ndarray,
    weights: ndarray,
    least_detail: float32,
    whitening: float,
    power: float,
    positions: ndarray,
    out: ndarray,
) -> None:
    grid, (kinds, _, dimensions, count) = centers.shape[-1], out.shape
    values, rows = (
        np.empty((dimensions, count), float32),
        np.empty((dimensions, count + dimensions), float32),
    )
    for image in range(start, stop):
        planes = centers[image].reshape(-1, count)
        for at in range(count):
            row, column = divmod(np.uint32(at), np.uint32(grid))
            positions[image, 0, at] = (row + (1 - grid) / 2 + planes[0, at]) / grid
            positions[image, 1, at] = (column + (1 - grid) / 2 + planes[1, at]) / grid
        for d in range(dimensions):
            total = 0.0
            for at in range(count):
                value = planes[2 + d, at]
                values[d, at] = value if d < 3 else np.log(value + least_detail)
                total += values[d, at]
            for at in range(count):
                values[d, at] -= float32(total / count)
        grayness = 1 / np.sqrt((_dot(values, 1, 1) + _dot(values, 2, 2)) / count + 1)
        for kind in range(kinds):
            rows.fill(0)
            energy = TINY * count
            for d in range(dimensions):
                weight = float32(weights[kind, d] * (grayness if kind == d == 0 else 1))
                for at in range(count):
                    rows[d, at] = weight * values[d, at]
                energy += _dot(rows, d, d)
            # With these columns appended, the rows' overlaps are a multiple of the matrix to be
            # whitened, and Gram-Schmidt applies its inverse Cholesky factor.
            ridge, variance = energy / whitening, 1.0
            for d in range(dimensions):
                rows[d, count + d] = np.sqrt(ridge)
                for earlier in range(d):
                    overlap = _dot(rows, d, earlier) / float32(ridge)
                    for at in range(rows.shape[1]):
                        rows[d, at] -= overlap * rows[earlier, at]
                scale = float32(np.sqrt(ridge / _dot(rows, d, d)))
                for at in range(rows.shape[1]):
                    rows[d, at] *= scale
                for at in range(count):
                    variance += rows[d, at] * rows[d, at] / count
            gain = float32(variance**-power)
            for d in range(dimensions):
                for at in range(count):
                    out[kind, image, d, at] = gain * rows[d, at]


def descriptors(
    centers: Tensor, weights: Tensor, least_detail: float, whitening: float, power: float
) -> tuple[Tensor, Tensor, Tensor]:
    batch, channels, grid, _ = centers.shape
    positions = centers.new_empty(batch, 2, grid * grid)
    out = centers.new_empty(2, batch, channels - 2, grid * grid)
    settings = float32(least_detail), whitening, power
    parallel(_descriptors, batch, centers, weights, *settings, positions, out)
    return positions, out[0], out[1]
