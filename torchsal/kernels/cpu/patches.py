"""Cutting and centring patches while they are in the cache."""

from functools import lru_cache

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel


@jit
def _centered_patches(
    start: int, stop: int, images: ndarray, corners: ndarray, offsets: ndarray, out: ndarray
) -> None:
    # An item is one entry of every patch of an image, so that its mean stays with one thread.
    width = len(offsets)
    for image in range(start // width, (stop - 1) // width + 1):
        first, last = max(start - image * width, 0), min(stop - image * width, width)
        sources, means = offsets[first:last], np.zeros(last - first, float32)
        for j in range(len(corners)):
            pixels, patch = images[image, corners[j] :], out[image, j, first:last]
            for i in range(len(patch)):
                patch[i] = pixels[sources[i]]
            for i in range(len(patch)):
                means[i] += patch[i]
        for j in range(len(corners)):
            patch = out[image, j, first:last]
            for i in range(len(patch)):
                patch[i] -= means[i] * float32(1 / len(corners))


@lru_cache(256)
def _layout(channels: int, height: int, width: int, size: int) -> tuple[ndarray, ndarray]:
    """Where each patch starts in a flattened image, and where each entry lies from there."""
    rows, columns = np.ogrid[: height // size, : width // size]
    channel, y, x = np.ogrid[:channels, :size, :size]
    offsets = (channel * height + y) * width + x
    return (size * (rows * width + columns)).ravel(), offsets.ravel().astype(np.uint64)


def centered_patches(planes: Tensor, size: int) -> Tensor:
    corners, offsets = _layout(*planes.shape[1:], size)
    out = planes.new_empty(len(planes), len(corners), len(offsets))
    parallel(
        _centered_patches, len(planes) * len(offsets), planes.flatten(1), corners, offsets, out
    )
    return out
