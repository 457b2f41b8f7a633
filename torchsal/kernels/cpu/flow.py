"""Optical flow on images that are laid out so that any patch is a run of whole vectors."""

from collections.abc import Sequence

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.resample import resample
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, Lanes, load, load_first, spread, store_first
from torchsal.kernels.flow import BREAK, INERTIA, PATCH, PULL, ROUGHNESS
from torchsal.kernels.memory import new_floats

_AREA = PATCH**2
_CROSS = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)
_ZERO, _HALF, _ONE = float32(0), float32(0.5), float32(1)


@inline
def _lay_out(plane: ndarray, strips: ndarray) -> None:
    """The patch at (x, y) of the plane, padded by `PATCH`, starts at `strips[x, y * PATCH]`."""
    height, width = plane.shape
    padded = np.empty((strips.shape[1] // PATCH, len(strips) + PATCH), float32)
    for y in range(len(padded)):
        row, line = plane[min(max(y - PATCH, 0), height - 1)], padded[y]
        line[:PATCH], line[PATCH + width :] = row[0], row[width - 1]
        for x in range(uint64(width)):
            line[x + uint64(PATCH)] = row[x]
    for x in range(len(strips)):
        for y in range(len(padded)):
            store_first(strips, (x, y * PATCH), load_first(padded, (y, x), PATCH), PATCH)


@inline
def _sample(strips: ndarray, x: float32, y: float32, part: int) -> Lanes:
    """A vector of the patch at any place, from its pixel `part` on."""
    x = min(max(_ZERO, x), float32(len(strips) - 2))
    y = min(max(_ZERO, y), float32(strips.shape[1] // PATCH - PATCH - 1))
    left, top = int(x), int(y)
    across, down, at = x - float32(left), y - float32(top), top * PATCH + part
    upper, lower = load(strips, (left, at)), load(strips, (left, at + PATCH))
    upper += across * (load(strips, (left + 1, at)) - upper)
    lower += across * (load(strips, (left + 1, at + PATCH)) - lower)
    return upper + down * (lower - upper)


@inline
def _step(steps: ndarray, row: int, column: int) -> tuple[float32, float32]:
    row, column = min(max(row, 0), steps.shape[1] - 1), min(max(column, 0), steps.shape[2] - 1)
    return steps[0, uint64(row), uint64(column)], steps[1, uint64(row), uint64(column)]


@inline
def _improve(
    first: ndarray, second: ndarray, steps: ndarray, stride: int, reach: int, out: ndarray
) -> None:
    margin = (PATCH + stride) // 2
    for column in range(steps.shape[2]):
        for row in range(steps.shape[1]):
            left, top = column * stride + margin, row * stride + margin
            near = (
                _step(steps, row - 1, column),
                _step(steps, row + 1, column),
                _step(steps, row, column - 1),
                _step(steps, row, column + 1),
            )
            least, best_x, best_y = float32(np.inf), _ZERO, _ZERO
            for down, across in _CROSS:
                x, y = _step(steps, row + down * reach, column + across * reach)
                total, gaps = spread(0), _ZERO
                for part in range(0, _AREA, WIDTH):
                    found = _sample(second, float32(left) + x, float32(top) + y, part)
                    total += abs(found - load(first, (left, top * PATCH + part)))
                for near_x, near_y in near:
                    gaps += min(abs(x - near_x) + abs(y - near_y), float32(BREAK))
                cost = sum(total) * float32(1 / _AREA) + float32(ROUGHNESS) * gaps
                if cost < least:
                    least, best_x, best_y = cost, x, y

            xx = xy = yy = along_x = along_y = spread(0)
            for part in range(0, _AREA, WIDTH):
                at = top * PATCH + part
                found = _sample(second, float32(left) + best_x, float32(top) + best_y, part)
                errors = found - load(first, (left, at))
                by_x = _HALF * (load(first, (left + 1, at)) - load(first, (left - 1, at)))
                by_y = _HALF * (load(first, (left, at + PATCH)) - load(first, (left, at - PATCH)))
                xx, xy, yy = xx + by_x * by_x, xy + by_x * by_y, yy + by_y * by_y
                along_x, along_y = along_x + by_x * errors, along_y + by_y * errors
            force_x, force_y, mixed, held = sum(along_x), sum(along_y), sum(xy), float32(INERTIA)
            for near_x, near_y in near:
                pull = float32(PULL) / (_ONE + abs(best_x - near_x) + abs(best_y - near_y)) ** 2
                force_x += pull * (best_x - near_x)
                force_y += pull * (best_y - near_y)
                held += pull
            firm_x, firm_y = sum(xx) + held, sum(yy) + held
            determinant = firm_x * firm_y - mixed * mixed
            out[0, row, column] = best_x - (firm_y * force_x - mixed * force_y) / determinant
            out[1, row, column] = best_y - (firm_x * force_y - mixed * force_x) / determinant


@jit
def _match_patches(
    start: int,
    stop: int,
    firsts: ndarray,
    seconds: ndarray,
    stride: int,
    reaches: ndarray,
    steps: ndarray,
) -> None:
    height, width = firsts.shape[2:]
    strips = np.empty((2, width + PATCH + 2, (height + 2 * PATCH + 1) * PATCH), float32)
    for image in range(start, stop):
        _lay_out(firsts[image, 0], strips[0])
        _lay_out(seconds[image, 0], strips[1])
        for reach in reaches:
            _improve(strips[0], strips[1], steps[image].copy(), stride, reach, steps[image])


def match_patches(
    first: Tensor, second: Tensor, steps: Tensor, stride: int, reaches: Sequence[int]
) -> Tensor:
    out = new_floats(*steps.shape).copy_(steps)
    parallel(_match_patches, len(out), first, second, stride, np.array(reaches), out)
    return out


@inline
def _between(place: float32, count: int) -> tuple[uint64, uint64, float32]:
    """The two of `count` entries around a place, and how far it lies towards the second."""
    place = min(max(_ZERO, place), float32(count - 1))
    return uint64(place), uint64(min(int(place) + 1, count - 1)), place - float32(int(place))


@jit
def _warp(start: int, stop: int, planes: ndarray, flow: ndarray, out: ndarray) -> None:
    """The flow is as wide as the planes already."""
    height, width = planes.shape[1:]
    for item in range(start, stop):
        image, y = divmod(item, height)
        plane, moves = planes[image], flow[image]
        scale = float32(moves.shape[1] / height)
        above, below, share = _between((float32(y) + _HALF) * scale - _HALF, moves.shape[1])
        for x in range(width):
            across = moves[0, above, x] + share * (moves[0, below, x] - moves[0, above, x])
            down = moves[1, above, x] + share * (moves[1, below, x] - moves[1, above, x])
            left, right, across = _between(float32(x) + across * float32(width), width)
            top, bottom, down = _between(float32(y) + down * float32(height), height)
            upper = plane[top, left] + across * (plane[top, right] - plane[top, left])
            lower = plane[bottom, left] + across * (plane[bottom, right] - plane[bottom, left])
            out[image, y, x] = upper + down * (lower - upper)


def warp(planes: Tensor, flow: Tensor) -> Tensor:
    batch, channels, height, width = planes.shape
    if channels > 1 or flow.shape[3] > width:
        return NotImplemented
    wide, out = resample(flow, (flow.shape[2], width), "bilinear", None), new_floats(*planes.shape)
    parallel(_warp, batch * height, planes[:, 0], wide, out[:, 0])
    return out
