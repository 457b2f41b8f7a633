"""Resampling in two passes over a strip of rows, which stays in the cache."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.filter import Interpolation, resampling_taps

Taps = tuple[ndarray, ndarray]  # for each new pixel: its first source, and its weights
_STRIP = 64


@inline
def _mix_rows(rows: ndarray, first: ndarray, skipped: int, weights: ndarray, out: ndarray) -> None:
    for y in range(len(out)):
        for k in range(weights.shape[1]):
            weight, source = weights[y, k], uint64(first[y] - skipped + k)
            for x in range(out.shape[1]):
                so_far = out[y, x] if k else float32(0)
                out[y, x] = so_far + weight * float32(rows[source, x])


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
def _taps(size: int, new_size: int, step: float, mode: Interpolation) -> Taps:
    index, weights = resampling_taps(size, new_size, step, mode, torch.device("cpu"))
    return array(index[:, 0]), array(weights.float())


def _resample(planes: Tensor, down: Taps, across: Taps) -> Tensor:
    out = planes.new_empty(*planes.shape[:2], len(down[0]), len(across[0]), dtype=torch.float32)
    flat, flat_out = (x.reshape(-1, *x.shape[2:]) for x in (array(planes), array(out)))
    parallel(_resample_strips, len(flat) * len(down[0]), flat, down, across, flat_out)
    return out


def interpolate(planes: Tensor, height: int, width: int, mode: Interpolation) -> Tensor:
    sides = zip(planes.shape[2:], (height, width), strict=True)
    return _resample(planes, *(_taps(old, new, old / new, mode) for old, new in sides))


def paint_patches(grid: Tensor, patch_size: int, size: Sequence[int], mode: str) -> Tensor:
    if mode != "bilinear":
        return NotImplemented
    sides = zip(grid.shape[2:], size, strict=True)
    return _resample(grid, *(_taps(old, new, 1 / patch_size, mode) for old, new in sides))
