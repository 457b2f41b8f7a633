"""Mean-shift filtering, with two rows of a window in each vector."""

import numpy as np
import torch
from numpy import float32, ndarray, uint64
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load, spread, where

_TILE = 16  # Its pixels take their steps in turn, so that the processor overlaps them.
_ROWS, _COLUMNS = np.indices((WIDTH // 2, 2), float32).reshape(2, -1)[::-1].copy()  # of each lane


def mean_shift_filter(
    image: Tensor, spatial_radius: int, color_radius: float, settled: float, max_steps: int
) -> Tensor:
    # Windows are widened to whole vectors, and the padding has a colour that none takes in.
    margins = spatial_radius, spatial_radius + WIDTH // 2, spatial_radius, spatial_radius + 1
    padded = pad(image, margins, value=1e6)
    pairs = torch.stack([padded[:, :-1], padded[:, 1:]], -1).flatten(2)
    modes = torch.empty(image.shape, dtype=torch.float32)
    settings = spatial_radius, float32(color_radius**2), float32(settled), max_steps
    parallel(_climb, -(-image.shape[1] // _TILE), pairs, modes, *settings)
    return modes


@inline
def _step(
    pairs: ndarray, points: ndarray, at: int, radius: int, color_limit: float32
) -> tuple[float32, float32, float32, float32, float32]:
    """From a point's row, column and colour to the mean of its window's."""
    y, x, c0, c1, c2 = points[at, 0], points[at, 1], points[at, 2], points[at, 3], points[at, 4]
    top, left = int(y) + 1, int(x) + 1
    count = sum_y = sum_x = sum_0 = sum_1 = sum_2 = spread(0)
    for first in range(0, 4 * radius, WIDTH):
        dy = load(_ROWS, 0) + (float32(top - radius) - y)
        dx = load(_COLUMNS, 0) + (float32(left - radius + first // 2) - x)
        column, across, found = uint64(2 * left + first), dx * dx, spread(0)
        for pair in range(radius):
            row = uint64(top + 2 * pair)
            d0 = load(pairs, (0, row, column)) - c0
            d1 = load(pairs, (1, row, column)) - c1
            d2 = load(pairs, (2, row, column)) - c2
            alike = where(d0 * d0 + d1 * d1 + d2 * d2 < color_limit, 1, 0)
            weight = where(dy * dy + across < radius * radius, alike, 0)
            found, sum_y, dy = found + weight, sum_y + weight * dy, dy + 2
            sum_0, sum_1, sum_2 = sum_0 + weight * d0, sum_1 + weight * d1, sum_2 + weight * d2
        count, sum_x = count + found, sum_x + found * dx
    scale = float32(1) / max(float32(sum(count)), float32(1))
    return (
        sum(sum_y) * scale,
        sum(sum_x) * scale,
        sum(sum_0) * scale,
        sum(sum_1) * scale,
        sum(sum_2) * scale,
    )


@jit
def _climb(
    start: int,
    stop: int,
    pairs: ndarray,
    modes: ndarray,
    radius: int,
    color_limit: float32,
    settled: float32,
    max_steps: int,
) -> None:
    _, height, width = modes.shape
    points, moving = np.empty((_TILE**2, 5), float32), np.empty(_TILE**2, np.uint32)
    for top in range(start * _TILE, stop * _TILE, _TILE):
        for left in range(0, width, _TILE):
            columns = min(_TILE, width - left)
            count = size = min(_TILE, height - top) * columns
            for at in range(size):
                y, x = top + at // columns, left + at % columns
                moving[at], points[at, 0], points[at, 1] = at, y, x
                for channel in range(3):
                    points[at, 2 + channel] = pairs[channel, y + radius, 2 * (x + radius)]
            for _ in range(max_steps):
                kept = uint64(0)
                for turn in range(count):
                    point = moving[turn]
                    step = dy, dx, d0, d1, d2 = _step(pairs, points, point, radius, color_limit)
                    for axis in range(5):
                        points[point, axis] += step[axis]
                    moved = (dy * dy + dx * dx) / float32(radius * radius)
                    moving[kept] = point
                    kept += uint64(moved + (d0 * d0 + d1 * d1 + d2 * d2) / color_limit >= settled)
                if not kept:
                    break
                count = np.int64(kept)
            for at in range(size):
                y, x = top + at // columns, left + at % columns
                for channel in range(3):
                    modes[channel, y, x] = points[at, 2 + channel]
