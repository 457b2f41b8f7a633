"""Cutting and centring patches, a row of each at a time."""

from functools import lru_cache

import numpy as np
from numpy import ndarray

from torchsal.kernels.cpu.runtime import inline, jit
from torchsal.kernels.cpu.vectors import (
    WIDTH,
    Lanes,
    load,
    load_first,
    scratch,
    spread,
    store,
    store_first,
)


@inline
def load_run(images: ndarray, image: int, at: int) -> Lanes:
    room = images.shape[1] - at
    return load(images, (image, at)) if room >= WIDTH else load_first(images, (image, at), room)


@jit
def cut_and_center(
    start: int, stop: int, images: ndarray, corners: ndarray, runs: ndarray, out: ndarray
) -> None:
    """`runs` holds where each run of a patch starts, in the image and in the patch."""
    width, means = out.shape[1] // len(corners), scratch(len(runs), WIDTH)
    for image in range(start, stop):
        for run in range(len(runs)):
            total = spread(0)
            for corner in corners:
                total += load_run(images, image, corner + runs[run, 0])
            store(means, (run, 0), total / len(corners))
        for j in range(len(corners)):
            for run in range(len(runs)):
                values = load_run(images, image, corners[j] + runs[run, 0]) - load(means, (run, 0))
                at = j * width + runs[run, 1]
                # A whole vector is quicker, and the next run overwrites its surplus.
                if at + WIDTH <= out.shape[1]:
                    store(out, (image, at), values)
                else:
                    store_first(out, (image, at), values, out.shape[1] - at)


@lru_cache(256)
def patch_layout(channels: int, height: int, width: int, size: int) -> tuple[ndarray, ndarray]:
    """Where each patch starts in a flattened image, and its runs of up to a vector."""
    rows, columns = np.ogrid[: height // size, : width // size]
    channel, y, x = np.ogrid[:channels, :size, :size:WIDTH]
    runs = np.stack([(channel * height + y) * width + x, (channel * size + y) * size + x], -1)
    return (size * (rows * width + columns)).ravel(), runs.reshape(-1, 2)
