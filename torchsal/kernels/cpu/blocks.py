"""The maxima of squares, down the columns and then along the rows."""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, jit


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


def dilate(planes: Tensor, radius: int) -> Tensor:
    out = planes.new_empty(planes.shape)
    _dilate(array(planes.flatten(0, 1)), radius, array(out.flatten(0, 1)))
    return out
