"""Cutting and centring patches, a row of each at a time."""

from functools import lru_cache

import numpy as np
from numpy import ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load, load_first, scratch, store, store_first


@jit
def _centered_patches(
    start: int, stop: int, images: ndarray, corners: ndarray, runs: ndarray, out: ndarray
) -> None:
    """`runs` holds where each run of a patch starts, in the image and in the patch."""
    width, end = out.shape[2], images.shape[1]
    work = scratch(2, width + WIDTH)
    patch, mean = work[0], work[1]
    for image in range(start, stop):
        work[:] = 0
        for j in range(len(corners)):
            # Each run is a whole vector, whose surplus the next one overwrites.
            for run in range(len(runs)):
                at = corners[j] + runs[run, 0]
                if at + WIDTH <= end:
                    store(patch, runs[run, 1], load(images, (image, at)))
                else:
                    store(patch, runs[run, 1], load_first(images, (image, at), end - at))
            for i in range(0, width, WIDTH):
                store_first(out, (image, j, i), load(patch, i), width - i)
                store(mean, i, load(mean, i) + load(patch, i))
        for j in range(len(corners) - 1, -1, -1):
            for i in range(0, width, WIDTH):
                values = load_first(out, (image, j, i), width - i)
                store_first(
                    out, (image, j, i), values - load(mean, i) * (1 / len(corners)), width - i
                )


@lru_cache(256)
def _layout(channels: int, height: int, width: int, size: int) -> tuple[ndarray, ndarray]:
    """Where each patch starts in a flattened image, and its runs of up to a vector."""
    rows, columns = np.ogrid[: height // size, : width // size]
    channel, y, x = np.ogrid[:channels, :size, :size:WIDTH]
    runs = np.stack([(channel * height + y) * width + x, (channel * size + y) * size + x], -1)
    return (size * (rows * width + columns)).ravel(), runs.reshape(-1, 2)


def centered_patches(planes: Tensor, size: int) -> Tensor:
    corners, runs = _layout(*planes.shape[1:], size)
    out = planes.new_empty(len(planes), len(corners), planes.shape[1] * size * size)
    parallel(_centered_patches, len(planes), planes.flatten(1), corners, runs, out)
    return out
