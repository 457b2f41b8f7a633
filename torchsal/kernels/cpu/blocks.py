"""Means and maxima of squares, down the columns first."""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, jit


@jit
def _block_means(rows: ndarray, side: int, out: ndarray) -> None:
    line = np.empty(rows.shape[1], float32)
    for y in range(len(out)):
        line.fill(0)
        for row in range(y * side, (y + 1) * side):
            for x in range(len(line)):
                line[x] += rows[row, x]
        for k in range(side):
            for x in range(out.shape[1]):
                so_far = out[y, x] if k else float32(0)
                out[y, x] = so_far + line[uint64(x * side + k)] / float32(side * side)


@jit
def _dilate(planes: ndarray, radius: int, out: ndarray) -> None:
    height, width = planes.shape[1:]
    line = np.empty(width + 2 * radius, float32)
    for item in range(len(planes) * height):
        plane, y = divmod(item, height)
        line.fill(-np.inf)
        for row in range(max(y - radius, 0), min(y + radius + 1, height)):
            for x in range(width):
                line[uint64(x + radius)] = max(line[uint64(x + radius)], planes[plane, row, x])
        for k in range(2 * radius + 1):
            for x in range(width):
                out[plane, y, x] = max(line[uint64(x + k)], out[plane, y, x] if k else line[x])


def block_means(planes: Tensor, side: int) -> Tensor:
    out = planes.new_empty(*planes.shape[:2], planes.shape[2] // side, planes.shape[3] // side)
    _block_means(array(planes.flatten(0, 2)), side, array(out.flatten(0, 2)))
    return out


def dilate(planes: Tensor, radius: int) -> Tensor:
    out = planes.new_empty(planes.shape)
    _dilate(array(planes.flatten(0, 1)), radius, array(out.flatten(0, 1)))
    return out
