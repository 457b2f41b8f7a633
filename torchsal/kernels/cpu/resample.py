"""Resampling in two passes over a strip of rows, which stays in the cache."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.rows import mix_rows
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, Lanes, load, spread, store
from torchsal.kernels.filter import Axis, resampling_axes
from torchsal.kernels.memory import new_floats

Taps = tuple[ndarray, ndarray]  # for each new pixel: its first source, and its weights
_STRIP = 64


@inline
def _mix_rows(rows: ndarray, first: ndarray, skipped: int, weights: ndarray, out: ndarray) -> None:
    source, results, width = rows.reshape(-1), out.reshape(-1), out.shape[1]
    starts = np.empty(weights.shape[1], np.int64)
    for y in range(len(out)):
        for k in range(len(starts)):
            starts[k] = (first[y] - skipped + k) * width
        mix_rows(source, starts, weights[y], results, y * width, width)


@inline
def _mix_columns(rows: ndarray, first: ndarray, weights: ndarray, out: ndarray) -> None:
    # This cannot be vectorised. Four rows at a time share the weights and hide the sums' latency.
    last = len(out) - 1
    for a in range(0, len(out), 4):
        b, c, d = uint64(min(a + 1, last)), uint64(min(a + 2, last)), uint64(min(a + 3, last))
        for x in range(out.shape[1]):
            ta = tb = tc = td = float32(0)
            for k in range(weights.shape[1]):
                weight, source = weights[x, k], uint64(first[x] + k)
                ta += weight * float32(rows[a, source])
                tb += weight * float32(rows[b, source])
                tc += weight * float32(rows[c, source])
                td += weight * float32(rows[d, source])
            out[a, x], out[b, x], out[c, x], out[d, x] = ta, tb, tc, td


@jit
def _resample_strips(
    start: int, stop: int, planes: ndarray, down: Taps, across: Taps, out: ndarray
) -> None:
    height, width = out.shape[1:]
    while start < stop:
        plane, top = divmod(start, height)
        bottom = top + min(_STRIP, height - top, stop - start)
        first, weights, strip = down[0][top:bottom], down[1][top:bottom], out[plane, top:bottom]
        # The slow pass gets the fewer rows.
        if height <= planes.shape[1]:
            halfway = np.empty((bottom - top, planes.shape[2]), float32)
            _mix_rows(planes[plane], first, np.int64(0), weights, halfway)
            _mix_columns(halfway, *across, strip)
        else:
            sources = planes[plane, first[0] : first[-1] + weights.shape[1]]
            halfway = np.empty((len(sources), width), float32)
            _mix_columns(sources, *across, halfway)
            _mix_rows(halfway, first, first[0], weights, strip)
        start += bottom - top


@inline
def _blend(wide: ndarray, plane: int, row: int, share: float32, x: int) -> Lanes:
    upper = load(wide, (plane, row, x))
    return upper + share * (load(wide, (plane, row + 1, x)) - upper)


@jit
def _enlarge(start: int, stop: int, wide: ndarray, down: Taps, out: ndarray) -> None:
    """Between two old rows, only the first and the last new one can hold an extreme."""
    (rows, weights), (height, width) = down, out.shape[1:]
    for plane in range(start // height, -(-stop // height)):
        lows, highs = spread(np.inf), spread(-np.inf)
        for y in range(height):
            if 0 < y < height - 1 and rows[y - 1] == rows[y + 1]:
                continue
            for x in range(0, width, WIDTH):
                values = _blend(wide, plane, rows[y], weights[y, 1], min(x, width - WIDTH))
                lows, highs = min(lows, values), max(highs, values)
        low, high = min(lows), max(highs)
        # Just too great, so that the highest pixel is rounded to no less than 1.
        gain = float32(min((1 + 2e-7) / (high - low), 1e38) if high > low else 0)
        for y in range(max(start - plane * height, 0), min(stop - plane * height, height)):
            for first in range(0, width, WIDTH):
                x = min(first, width - WIDTH)
                values = (_blend(wide, plane, rows[y], weights[y, 1], x) - low) * gain
                store(out, (plane, y, x), min(1, max(0, values)))


@lru_cache(1024)
def _taps(axis: Axis) -> Taps:
    index, weights = axis.taps(new_floats(0))
    return array(index[:, 0]), array(weights)


@lru_cache(1024)
def _transposed_taps(axis: Axis) -> Taps:
    """For each old pixel, the new ones that it reaches."""
    first, weights = _taps(axis)
    old, count = np.arange(axis.size)[:, None], weights.shape[1]
    starts, stops = first.searchsorted(old - count + 1), first.searchsorted(old, "right")
    length = max((stops - starts).max(), 1)
    new = starts.clip(0, axis.new_size - length) + np.arange(length)
    taps = old - first[new]
    return new[:, 0].copy(), weights[new, taps.clip(0, count - 1)] * ((taps >= 0) & (taps < count))


def _resample(planes: Tensor, down: Taps, across: Taps) -> Tensor:
    out = new_floats(*planes.shape[:2], len(down[0]), len(across[0]))
    flat, flat_out = (x.reshape(-1, *x.shape[2:]) for x in (array(planes), array(out)))
    parallel(_resample_strips, len(flat) * len(down[0]), flat, down, across, flat_out)
    return out


def resample(planes: Tensor, *settings: Any) -> Tensor:
    return _resample(planes, *map(_taps, resampling_axes(planes, *settings)))


def resample_backward(grad: Tensor, planes: Tensor, *settings: Any) -> list[Tensor]:
    return [_resample(grad, *map(_transposed_taps, resampling_axes(planes, *settings)))]


def resize_and_stretch(maps: Tensor, size: Sequence[int]) -> Tensor:
    (height, width), rows = size, maps.shape[2]
    if not (1 < rows < height and maps.shape[3] <= width and width >= WIDTH):
        return NotImplemented
    wide, out = resample(maps, (rows, width), "bilinear", None), new_floats(*maps.shape[:2], *size)
    down = _taps(Axis(rows, height, rows / height, "bilinear"))
    planes = maps.shape[:2].numel()
    parallel(_enlarge, planes * height, wide.flatten(0, 1), down, out.flatten(0, 1))
    return out
