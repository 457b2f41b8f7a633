"""Fitting a map to colours, and applying that fit, with no temporary planes."""

from functools import lru_cache

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel

Places = tuple[ndarray, ndarray]


@jit
def _block_moments(start: int, stop: int, maps: ndarray, images: ndarray, out: ndarray) -> None:
    height, width = out.shape[2:]
    sums = np.empty((8, 2 * width), float32)
    for item in range(start, stop):
        image, y = divmod(item, height)
        upper, lower, square = maps[image, 0, 2 * y], maps[image, 0, 2 * y + 1], sums[7]
        for x in range(2 * width):
            sums[0, x], square[x] = upper[x] + lower[x], 0
        for k in range(3):
            above, below = images[image, k, 2 * y], images[image, k, 2 * y + 1]
            color, product = sums[1 + k], sums[4 + k]
            for x in range(2 * width):
                color[x] = above[x] + below[x]
            for x in range(2 * width):
                product[x] = upper[x] * above[x] + lower[x] * below[x]
            for x in range(2 * width):
                square[x] += above[x] * above[x] + below[x] * below[x]
        for k in range(8):
            for x in range(uint64(width)):
                pair = sums[k, uint64(2) * x] + sums[k, uint64(2) * x + uint64(1)]
                out[image, k, y, x] = float32(0.25) * pair


@jit
def _regress(start: int, stop: int, means: ndarray, ridges: ndarray, out: ndarray) -> None:
    height, width = out.shape[2:]
    gains = np.empty(width, float32)
    for item in range(start, stop):
        image, y = divmod(item, height)
        level, offset, ridge = means[image, 0, y], out[image, 3, y], ridges[image, 0, 0, 0]
        for x in range(width):
            r, g, b = means[image, 1, y, x], means[image, 2, y, x], means[image, 3, y, x]
            variance = means[image, 7, y, x] - (r * r + g * g + b * b)
            gains[x] = float32(1) / (max(variance, float32(0)) + ridge)
        for x in range(width):
            offset[x] = level[x]
        for k in range(3):
            color, product, slope = means[image, 1 + k, y], means[image, 4 + k, y], out[image, k, y]
            for x in range(width):
                slope[x] = (product[x] - level[x] * color[x]) * gains[x]
            for x in range(width):
                offset[x] -= slope[x] * color[x]


@jit
def _apply(
    start: int,
    stop: int,
    fit: ndarray,
    images: ndarray,
    scale: float32,
    knee: float32,
    top: float32,
    down: Places,
    across: Places,
    runs: ndarray,
    out: ndarray,
) -> None:
    (channels, height), (rows, columns) = images.shape[1:3], fit.shape[2:]
    shares = across[1]
    squeeze = (float32(1) - knee) / (top - knee)
    line, sides = np.empty((4, columns + 1), float32), np.empty(columns + 1, np.int32)
    for item in range(start, stop):
        image, y = divmod(item, height)
        above, share = down[0][y], down[1][y]
        below = min(above + 1, rows - 1)
        for k in range(4):
            upper, lower = fit[image, k, above], fit[image, k, below]
            for at in range(columns):
                line[k, at] = upper[at] + share * (lower[at] - upper[at])
            line[k, columns] = line[k, columns - 1]
        # Most of a map is 1 (1) or 0 (-1) whatever the colour, and is only filled.
        for at in range(columns + 1):
            slopes = line[0, at] + line[1, at] + line[2, at]
            reach = float32(0.5) * (abs(line[0, at]) + abs(line[1, at]) + abs(line[2, at]))
            middle = line[3, at] + float32(0.5) * slopes
            sides[at] = np.int32(middle - reach >= top) - np.int32(middle + reach <= 0)
        row, cell = out[image, 0, y], 0
        reds, greens = images[image, 0, y], images[image, channels // 2, y]
        blues = images[image, channels - 1, y]
        while cell < columns:
            first, side = cell, sides[cell]
            while side and cell < columns and sides[uint64(cell + 1)] == side:
                cell += 1
            if cell > first:
                for x in range(uint64(runs[first]), uint64(runs[cell])):
                    row[x] = float32(side > 0)
                continue
            # Along a cell, each term starts at its left end and rises to the next one's.
            red, green, blue = scale * line[0, cell], scale * line[1, cell], scale * line[2, cell]
            to_red, to_green = scale * line[0, cell + 1] - red, scale * line[1, cell + 1] - green
            to_blue, offset = scale * line[2, cell + 1] - blue, line[3, cell]
            to_offset = line[3, cell + 1] - offset
            for x in range(uint64(runs[cell]), uint64(runs[cell + 1])):
                r, g, b = float32(reds[x]), float32(greens[x]), float32(blues[x])
                rise = to_red * r + to_green * g + to_blue * b + to_offset
                value = red * r + green * g + blue * b + offset + shares[x] * rise
                value = min(value, knee + (value - knee) * squeeze)
                row[x] = min(max(value, float32(0)), float32(1))
            cell += 1


@lru_cache(256)
def _places(size: int, new_size: int) -> Places:
    """For each new pixel, the old one before it, and its share of the way to the next."""
    places = ((np.arange(new_size) + 0.5) * size / new_size - 0.5).clip(0, size - 1)
    return places.astype(np.int64), (places % 1).astype(float32)


def block_moments(maps: Tensor, images: Tensor) -> Tensor:
    out = maps.new_empty(len(maps), 8, maps.shape[2] // 2, maps.shape[3] // 2)
    parallel(_block_moments, len(out) * out.shape[2], maps, images, out)
    return out


def regress(means: Tensor, ridges: Tensor) -> Tensor:
    out = means.new_empty(len(means), 4, *means.shape[2:])
    parallel(_regress, len(out) * out.shape[2], means, ridges, out)
    return out


def apply_to_colors(fit: Tensor, images: Tensor, knee: float, top: float) -> Tensor:
    down, across = map(_places, fit.shape[2:], images.shape[2:])
    runs = np.searchsorted(across[0], np.arange(fit.shape[3] + 1))
    out = fit.new_empty(len(images), 1, *images.shape[2:])
    tone = map(float32, (1 if images.is_floating_point() else 1 / 255, knee, top))
    parallel(_apply, len(images) * images.shape[2], fit, images, *tone, down, across, runs, out)
    return out
