"""Mean-shift filtering, a pixel at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.cpu.runtime import jit, parallel

_LANES = 16


def mean_shift_filter(
    image: Tensor, spatial_radius: int, color_radius: float, settled: float, max_steps: int
) -> Tensor:
    # Windows are widened to whole vectors, and the padding has a colour that none takes in.
    lanes = -(-2 * spatial_radius // _LANES) * _LANES
    padded = pad(image, (spatial_radius, lanes, spatial_radius, spatial_radius), value=1e6)
    modes = torch.empty(image.shape, dtype=torch.float32)
    settings = spatial_radius, lanes, np.float32(color_radius**2), settled, max_steps
    parallel(_climb, image.shape[1], padded, modes, *settings)
    return modes


@jit
def _climb(
    start: int,
    stop: int,
    padded: np.ndarray,
    modes: np.ndarray,
    radius: int,
    lanes: int,
    color_limit: float,
    settled: float,
    max_steps: int,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    spatial_limit = np.float32(radius**2)
    for row in range(start, stop):
        for column in range(modes.shape[2]):
            y, x = np.float32(row), np.float32(column)
            c0 = padded[0, row + radius, column + radius]
            c1 = padded[1, row + radius, column + radius]
            c2 = padded[2, row + radius, column + radius]
            for _ in range(max_steps):
                top, left = np.uint64(int(y) + 1), np.uint64(int(x) + 1)
                first_y, first_x = (
                    np.float32(int(y) + 1 - radius) - y,
                    np.float32(int(x) + 1 - radius) - x,
                )
                count = sum_y = sum_x = sum_0 = sum_1 = sum_2 = zero
                for i in range(np.uint64(2 * radius)):
                    dy = first_y + np.float32(np.int32(i))
                    for j in range(np.uint64(lanes)):
                        dx = first_x + np.float32(np.int32(j))
                        d0 = padded[0, top + i, left + j] - c0
                        d1 = padded[1, top + i, left + j] - c1
                        d2 = padded[2, top + i, left + j] - c2
                        near = dy * dy + dx * dx < spatial_limit
                        alike = d0 * d0 + d1 * d1 + d2 * d2 < color_limit
                        weight = one if near & alike else zero
                        count += weight
                        sum_y += weight * dy
                        sum_x += weight * dx
                        sum_0 += weight * d0
                        sum_1 += weight * d1
                        sum_2 += weight * d2
                scale = one / max(count, one)
                y, x = y + sum_y * scale, x + sum_x * scale
                c0, c1, c2 = c0 + sum_0 * scale, c1 + sum_1 * scale, c2 + sum_2 * scale
                moved = (sum_y**2 + sum_x**2) / spatial_limit
                recolored = (sum_0**2 + sum_1**2 + sum_2**2) / color_limit
                if (moved + recolored) * scale**2 < settled:
                    break
            modes[0, row, column], modes[1, row, column], modes[2, row, column] = c0, c1, c2
