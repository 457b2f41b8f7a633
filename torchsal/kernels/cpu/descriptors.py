"""Superpixels' descriptors, an image to a thread."""

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.products import dot
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.figure import TINY


@inline
def _even_out(rows: ndarray, whitening: float, power: float, out: ndarray) -> None:
    """`rows` are (D, N) points and then (D, D) zeros. With a multiple of the identity there, their
    overlaps are the matrix to be whitened, and Gram-Schmidt applies its inverse Cholesky factor."""
    (dimensions, count), energy = out.shape, 0.0
    ridge = float32((dot(rows.reshape(-1), rows.reshape(-1)) + TINY * count) / whitening)
    for d in range(dimensions):
        row = rows[d]
        row[count + d] = np.sqrt(ridge)
        for earlier in range(d):
            overlap = dot(row, rows[earlier]) / ridge
            for at in range(len(row)):
                row[at] -= overlap * rows[earlier, at]
        scale = np.sqrt(ridge / dot(row, row))
        for at in range(len(row)):
            row[at] *= scale
        energy += dot(row[:count], row[:count])
    gain = float32((energy / count + 1) ** -power)
    for d in range(dimensions):
        for at in range(count):
            out[d, at] = gain * rows[d, at]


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
    values = np.empty((dimensions, count), float32)
    rows = np.empty((dimensions, count + dimensions), float32)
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
        grayness = 1 / np.sqrt((dot(values[1], values[1]) + dot(values[2], values[2])) / count + 1)
        for kind in range(kinds):
            rows.fill(0)
            for d in range(dimensions):
                gain = float32(weights[kind, d] * (grayness if kind == d == 0 else 1))
                for at in range(count):
                    rows[d, at] = gain * values[d, at]
            _even_out(rows, whitening, power, out[kind, image])


def descriptors(
    centers: Tensor, weights: Tensor, least_detail: float, whitening: float, power: float
) -> tuple[Tensor, Tensor, Tensor]:
    batch, channels, grid, _ = centers.shape
    positions = centers.new_empty(batch, 2, grid * grid)
    out = centers.new_empty(2, batch, channels - 2, grid * grid)
    settings = float32(least_detail), whitening, power
    parallel(_descriptors, batch, centers, weights, *settings, positions, out)
    return positions, out[0], out[1]
