"""The distance transform by lower envelopes (Felzenszwalb and Huttenlocher, 2012)."""

import numpy as np
import torch
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel


def distance_transform(mask: Tensor) -> tuple[Tensor, Tensor]:
    planes = mask.reshape(-1, *mask.shape[-2:])
    distance = torch.empty(planes.shape, dtype=torch.float32)
    nearest = torch.empty(planes.shape, dtype=torch.int64)
    parallel(_transform, len(planes), planes, distance, nearest)
    return distance.view(mask.shape), nearest.view(mask.shape)


@jit
def _transform(
    start: int, stop: int, masks: np.ndarray, distance: np.ndarray, nearest: np.ndarray
) -> None:
    _, height, width = masks.shape
    far = 2 * (height + width)
    hull, heights = np.empty(width, np.int64), np.empty(width, np.int64)
    for image in range(start, stop):
        rows = _nearest_in_column(masks[image], far)
        for y in range(height):
            # Parabolas (x - c)² + dy² are compared as the points (c, c² + dy²), in exact integers.
            size = 0
            for column in range(width):
                if abs(rows[y, column]) == far:
                    continue
                level = column**2 + (rows[y, column] - y) ** 2
                while size > 1 and (heights[size - 1] - heights[size - 2]) * (
                    column - hull[size - 1]
                ) >= (level - heights[size - 1]) * (hull[size - 1] - hull[size - 2]):
                    size -= 1
                hull[size], heights[size] = column, level
                size += 1
            k = 0
            for x in range(width):
                if size == 0:
                    distance[image, y, x], nearest[image, y, x] = np.inf, y * width + x
                    continue
                while k + 1 < size and heights[k + 1] - heights[k] < 2 * x * (
                    hull[k + 1] - hull[k]
                ):
                    k += 1
                distance[image, y, x] = np.sqrt(np.float32(heights[k] + x * (x - 2 * hull[k])))
                nearest[image, y, x] = rows[y, hull[k]] * width + hull[k]


@jit
def _nearest_in_column(mask: np.ndarray, far: int) -> np.ndarray:
    """The row of the nearest true pixel in each pixel's column, or ±`far`."""
    height, width = mask.shape
    rows = np.empty((height, width), np.int32)
    last = np.full(width, -far, np.int32)
    for y in range(height):
        for x in range(width):
            last[x] = y if mask[y, x] else last[x]
            rows[y, x] = last[x]
    last[:] = far
    for y in range(height - 1, -1, -1):
        for x in range(width):
            last[x] = y if mask[y, x] else last[x]
            rows[y, x] = last[x] if last[x] - y < y - rows[y, x] else rows[y, x]
    return rows
