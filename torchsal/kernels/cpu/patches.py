"""Centred patches and their gradient; and painting all scales in one pass."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.cutting import cut_and_center, load_run, patch_layout
from torchsal.kernels.cpu.rows import mix_rows
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import (
    WIDTH,
    load,
    scratch,
    store,
)


@jit
def _patches_backward(start: int, stop: int, grad: ndarray, size: int, out: ndarray) -> None:
    (channels, height, width), entries = out.shape[1:], out.shape[1] * size * size
    rows, columns = height // size, width // size
    mean, line = scratch(1, entries + WIDTH)[0], scratch(1, width + WIDTH)[0]
    for image in range(start, stop):
        mean[:] = 0
        for patch in grad[image].reshape(-1, entries):
            for i in range(entries):
                mean[i] += patch[i] * float32(1 / (rows * columns))
        for channel in range(channels):
            for y in range(rows * size):
                first = (channel * size + y % size) * size
                for column in range(columns):
                    at = (y // size * columns + column) * entries + first
                    for x in range(0, size, WIDTH):
                        values = load_run(grad, image, at + x) - load(mean, first + x)
                        store(line, column * size + x, values)
                for x in range(width):
                    out[image, channel, y, x] = line[x] if x < columns * size else 0
            out[image, channel, rows * size :] = 0


@inline
def _between(at: int, size: int, count: int) -> tuple[int, int, float32]:
    """The patches whose centres lie on either side of a pixel, and the second one's share."""
    place = min(max((at + 0.5) / size - 0.5, 0), count - 1)
    return int(place), min(int(place) + 1, count - 1), float32(place - int(place))


@jit
def _paint_scales(start: int, stop: int, values: ndarray, sizes: ndarray, out: ndarray) -> None:
    height, width = out.shape[1:]
    lines = np.empty(((height // sizes).sum(), width), float32)
    starts, weights = np.empty(2 * len(sizes), np.int64), np.empty(2 * len(sizes), float32)
    for image in range(start, stop):
        cell = line = 0
        for size in sizes:
            rows, columns = height // size, width // size
            for x in range(width):
                left, right, share = _between(x, size, columns)
                for row in range(rows):
                    a = values[image, np.uint64(cell + row * columns + left)]
                    b = values[image, np.uint64(cell + row * columns + right)]
                    lines[np.uint64(line + row), x] = a + share * (b - a)
            cell, line = cell + rows * columns, line + rows
        for y in range(height):
            line = 0
            for k, size in enumerate(sizes):
                above, below, share = _between(y, size, height // size)
                starts[2 * k], starts[2 * k + 1] = (line + above) * width, (line + below) * width
                weights[2 * k], weights[2 * k + 1] = (1 - share) / len(sizes), share / len(sizes)
                line += height // size
            mix_rows(lines.ravel(), starts, weights, out[image, y], 0, width)


def centered_patches(planes: Tensor, size: int) -> Tensor:
    corners, runs = patch_layout(*planes.shape[1:], size)
    out = planes.new_empty(len(planes), len(corners), planes.shape[1] * size * size)
    parallel(cut_and_center, len(planes), planes.flatten(1), corners, runs, out.flatten(1))
    return out


def patches_backward(grad: Tensor, planes: Tensor, size: int) -> list[Tensor]:
    out = planes.new_empty(planes.shape)
    parallel(_patches_backward, len(planes), grad.flatten(1), size, out)
    return [out]


@lru_cache(256)
def _positions(height: int, width: int, size: int) -> ndarray:
    cells = np.indices((height // size, width // size), float32).reshape(2, -1).T
    return np.ascontiguousarray(cells * float32(size / max(height, width)))


def patch_positions(planes: Tensor, size: int) -> Tensor:
    return torch.from_numpy(_positions(*planes.shape[2:], size).copy())


def paint_scales(values: Tensor, sizes: Sequence[int], size: Sequence[int], mode: str) -> Tensor:
    if mode != "bilinear":
        return NotImplemented
    out = values.new_empty(len(values), 1, *size)
    parallel(_paint_scales, len(values), values, np.array(sizes), out[:, 0])
    return out
