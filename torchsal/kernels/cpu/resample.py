"""Resampling in two passes over a strip of rows, which stays in the cache."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.rows import mix_rows
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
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
