"""Fitting a map to colours, and applying that fit, with no temporary planes."""

from functools import lru_cache

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.edges import Tone
from torchsal.kernels.memory import new_floats

Places = tuple[ndarray, ndarray]
Curve = tuple[float32, ...]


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
def _block_moments_backward(
    start: int,
    stop: int,
    grad: ndarray,
    maps: ndarray,
    images: ndarray,
    to_maps: ndarray,
    to_images: ndarray,
) -> None:
    height, width = grad.shape[2:]
    by = np.empty((8, 2 * width), float32)
    for item in range(start, stop):
        image, row = divmod(item, height)
        for k in range(8):
            for x in range(width):
                by[k, 2 * x] = by[k, 2 * x + 1] = float32(0.25) * grad[image, k, row, x]
        for y in range(2 * row, 2 * row + 2):
            level, to_level = maps[image, 0, y], to_maps[image, 0, y]
            for k in range(3):
                color, to_color = images[image, k, y], to_images[image, k, y]
                for x in range(2 * width):
                    to_level[x] = (to_level[x] if k else by[0, x]) + by[4 + k, x] * color[x]
                for x in range(2 * width):
                    to_square = float32(2) * by[7, x] * color[x]
                    to_color[x] = by[1 + k, x] + by[4 + k, x] * level[x] + to_square


@inline
def _variance(means: ndarray, at: int) -> float32:
    return means[7, at] - (means[1, at] ** 2 + means[2, at] ** 2 + means[3, at] ** 2)


@jit
def _regress(start: int, stop: int, means: ndarray, ridges: ndarray, out: ndarray) -> None:
    for image in range(start, stop):
        moments, fit, ridge = means[image], out[image], ridges[image, 0, 0, 0]
        for at in range(means.shape[2]):
            gain = float32(1) / (max(_variance(moments, at), float32(0)) + ridge)
            level = offset = moments[0, at]
            for k in range(3):
                color = moments[1 + k, at]
                fit[k, at] = slope = (moments[4 + k, at] - level * color) * gain
                offset -= slope * color
            fit[3, at] = offset


@jit
def _regress_backward(
    start: int,
    stop: int,
    grad: ndarray,
    fits: ndarray,
    means: ndarray,
    ridges: ndarray,
    to_means: ndarray,
    to_ridges: ndarray,
) -> None:
    for image in range(start, stop):
        by, fit, moments, to = grad[image], fits[image], means[image], to_means[image]
        ridge, total = ridges[image, 0, 0, 0], float32(0)
        for at in range(means.shape[2]):
            variance, to_level, to_ridge = _variance(moments, at), by[3, at], float32(0)
            gain = float32(1) / (max(variance, float32(0)) + ridge)
            for k in range(3):
                to[4 + k, at] = to_product = (by[k, at] - by[3, at] * moments[1 + k, at]) * gain
                to_level -= to_product * moments[1 + k, at]
                to_ridge -= to_product * fit[k, at]
            to[0, at], to[7, at] = to_level, to_ridge if variance > 0 else float32(0)
            total += to_ridge
        for k in range(3):
            for at in range(means.shape[2]):
                direct = by[3, at] * fit[k, at] + to[4 + k, at] * moments[0, at]
                to[1 + k, at] = -direct - float32(2) * to[7, at] * moments[1 + k, at]
        to_ridges[image, 0, 0, 0] = total


@inline
def _mix_rows(fit: ndarray, above: int, share: float32, line: ndarray) -> None:
    """The fit between two of its rows, with its last column twice."""
    rows, columns = fit.shape[1:]
    for k in range(4):
        upper, lower = fit[k, above], fit[k, min(above + 1, rows - 1)]
        for at in range(columns):
            line[k, at] = upper[at] + share * (lower[at] - upper[at])
        line[k, columns] = line[k, columns - 1]


@jit
def _apply(
    start: int,
    stop: int,
    fit: ndarray,
    images: ndarray,
    scale: float32,
    curve: Curve,
    down: Places,
    across: Places,
    runs: ndarray,
    out: ndarray,
) -> None:
    (channels, height), columns, shares = images.shape[1:3], fit.shape[3], across[1]
    knee, opaque, steep, slow = curve
    clear, full = knee - opaque / steep, knee + (float32(1) - opaque) / slow
    line, sides = np.empty((4, columns + 1), float32), np.empty(columns + 1, np.int32)
    for item in range(start, stop):
        image, y = divmod(item, height)
        _mix_rows(fit[image], down[0][y], down[1][y], line)
        # Most of a map is 1 (1) or 0 (-1) whatever the colour, and is only filled.
        for at in range(columns + 1):
            slopes = line[0, at] + line[1, at] + line[2, at]
            reach = float32(0.5) * (abs(line[0, at]) + abs(line[1, at]) + abs(line[2, at]))
            middle = line[3, at] + float32(0.5) * slopes
            sides[at] = np.int32(middle - reach >= full) - np.int32(middle + reach <= clear)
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
            to_blue, offset = scale * line[2, cell + 1] - blue, line[3, cell] - knee
            to_offset = line[3, cell + 1] - line[3, cell]
            for x in range(uint64(runs[cell]), uint64(runs[cell + 1])):
                r, g, b = float32(reds[x]), float32(greens[x]), float32(blues[x])
                rise = to_red * r + to_green * g + to_blue * b + to_offset
                value = red * r + green * g + blue * b + offset + shares[x] * rise
                value = opaque + min(steep * value, slow * value)
                row[x] = min(max(value, float32(0)), float32(1))
            cell += 1


@jit
def _apply_backward(
    start: int,
    stop: int,
    grad: ndarray,
    result: ndarray,
    fit: ndarray,
    images: ndarray,
    curve: Curve,
    down: Places,
    across: Places,
    to_fit: ndarray,
    to_images: ndarray,
) -> None:
    """Adds to both gradients. Most of a map is 0 or 1, and has none."""
    (channels, height, width), (rows, columns) = images.shape[1:], fit.shape[2:]
    _, opaque, steep, slow = curve
    line, sums = np.empty((4, columns + 1), float32), np.empty((4, columns + 1), float32)
    for item in range(start * height, stop * height):
        image, y = divmod(item, height)
        above, lower_share = down[0][y], down[1][y]
        _mix_rows(fit[image], above, lower_share, line)
        sums.fill(0)
        for x in range(width):
            toned = result[image, 0, y, x]
            if not 0 < toned < 1:
                continue
            by = grad[image, 0, y, x] * (steep if toned < opaque else slow)
            left, right, share = uint64(across[0][x]), uint64(across[0][x] + 1), across[1][x]
            for k in range(4):
                part = by
                if k < 3:
                    slope = line[k, left] + share * (line[k, right] - line[k, left])
                    to_images[image, k if channels == 3 else 0, y, x] += by * slope
                    part *= images[image, k if channels == 3 else 0, y, x]
                sums[k, left] += part - share * part
                sums[k, right] += share * part
        for row, share in (
            (above, float32(1) - lower_share),
            (min(above + 1, rows - 1), lower_share),
        ):
            for k in range(4):
                for at in range(columns):
                    to_fit[image, k, row, at] += share * sums[k, at]


@lru_cache(256)
def _places(size: int, new_size: int) -> Places:
    """For each new pixel, the old one before it, and its share of the way to the next."""
    places = ((np.arange(new_size) + 0.5) * size / new_size - 0.5).clip(0, size - 1)
    return places.astype(np.int64), (places % 1).astype(float32)


@lru_cache(256)
def _runs(size: int, new_size: int) -> ndarray:
    """For each old pixel, the first new one that it lies before; and then their end."""
    return np.searchsorted(_places(size, new_size)[0], np.arange(size + 1))


def block_moments(maps: Tensor, images: Tensor) -> Tensor:
    out = maps.new_empty(len(maps), 8, maps.shape[2] // 2, maps.shape[3] // 2)
    parallel(_block_moments, len(out) * out.shape[2], maps, images, out)
    return out


def block_moments_backward(grad: Tensor, maps: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
    out = maps.new_empty(maps.shape), images.new_empty(images.shape)
    parallel(_block_moments_backward, len(grad) * grad.shape[2], grad, maps, images, *out)
    return out


def regress(means: Tensor, ridges: Tensor) -> Tensor:
    out = means.new_empty(len(means), 4, *means.shape[2:])
    parallel(_regress, len(out), means.flatten(2), ridges, out.flatten(2))
    return out


def regress_backward(
    grad: Tensor, fit: Tensor, means: Tensor, ridges: Tensor
) -> tuple[Tensor, Tensor]:
    to_means, to_ridges = means.new_empty(means.shape), ridges.new_empty(ridges.shape)
    inputs = (x.flatten(2) for x in (grad, fit, means))
    parallel(_regress_backward, len(means), *inputs, ridges, to_means.flatten(2), to_ridges)
    return to_means, to_ridges


def apply_to_colors(fit: Tensor, images: Tensor, tone: Tone) -> Tensor:
    out = new_floats(len(images), 1, *images.shape[2:])
    scale = float32(1 if images.is_floating_point() else 1 / 255)
    layout = *_layout(fit, images, tone), _runs(fit.shape[3], images.shape[3])
    parallel(_apply, len(images) * images.shape[2], fit, images, scale, *layout, out)
    return out


def apply_to_colors_backward(
    grad: Tensor, result: Tensor, fit: Tensor, images: Tensor, tone: Tone
) -> tuple[Tensor, Tensor]:
    if not images.is_floating_point():
        images = images / 255
    out, layout = (
        (fit.new_zeros(fit.shape), fit.new_zeros(images.shape)),
        _layout(fit, images, tone),
    )
    parallel(_apply_backward, len(fit), grad, result, fit, images, *layout, *out)
    return out


def _layout(fit: Tensor, images: Tensor, tone: Tone) -> tuple[Curve, Places, Places]:
    down, across = map(_places, fit.shape[2:], images.shape[2:])
    return tuple(map(float32, tone.curve)), down, across
