"""Cutting and centring patches while they are in the cache."""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel


@jit
def _centered_patches(start: int, stop: int, planes: ndarray, size: int, out: ndarray) -> None:
    channels, height, width = planes.shape[1:]
    rows, columns = height // size, width // size
    sums, means = np.empty(columns * size, float32), np.empty(size, float32)
    # An item is one line of one channel, in every patch of an image.
    for item in range(start, stop):
        image, line = divmod(item, channels * size)
        channel, y = divmod(line, size)
        sums[:] = 0
        for row in range(rows):
            values = planes[image, channel, row * size + y]
            for x in range(len(sums)):
                sums[x] += values[x]
        means[:] = 0
        for column in range(columns):
            for x in range(size):
                means[x] += sums[uint64(column * size + x)] / float32(rows * columns)
        for row in range(rows):
            values = planes[image, channel, row * size + y]
            for column in range(columns):
                patch = out[image, row * columns + column]
                for x in range(size):
                    patch[uint64(line * size + x)] = values[uint64(column * size + x)] - means[x]


def centered_patches(planes: Tensor, size: int) -> Tensor:
    batch, channels, height, width = planes.shape
    out = planes.new_empty(batch, (height // size) * (width // size), channels * size * size)
    parallel(_centered_patches, batch * channels * size, planes, size, out)
    return out
