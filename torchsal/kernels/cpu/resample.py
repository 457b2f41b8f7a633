"""Resampling in two passes. The one along rows cannot be vectorised, so it gets the fewer rows."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel
from torchsal.kernels.filter import Interpolation, resampling_taps

Taps = tuple[ndarray, ndarray]


@jit
def _mix_rows(
    start: int, stop: int, planes: ndarray, first: ndarray, weights: ndarray, out: ndarray
) -> None:
    for item in range(start, stop):
        plane, y = divmod(item, out.shape[1])
        for k in range(weights.shape[1]):
            weight, source = weights[y, k], first[y] + uint64(k)
            for x in range(out.shape[2]):
                so_far = out[plane, y, x] if k else float32(0)
                out[plane, y, x] = so_far + weight * float32(planes[plane, source, x])


@jit
def _mix_columns(
    start: int, stop: int, rows: ndarray, first: ndarray, weights: ndarray, out: ndarray
) -> None:
    # Four rows at a time share the weights, and hide the latency of the sums.
    for a in range(start, stop, 4):
        b, c, d = min(a + 1, stop - 1), min(a + 2, stop - 1), min(a + 3, stop - 1)
        for x in range(out.shape[1]):
            ta = tb = tc = td = float32(0)
            for k in range(weights.shape[1]):
                weight, source = weights[x, k], first[x] + uint64(k)
                ta += weight * rows[a, source]
                tb += weight * rows[b, source]
                tc += weight * rows[c, source]
                td += weight * rows[d, source]
            out[a, x], out[b, x], out[c, x], out[d, x] = ta, tb, tc, td


@lru_cache(1024)
def _taps(size: int, new_size: int, step: float, mode: Interpolation) -> Taps:
    index, weights = resampling_taps(size, new_size, step, mode, torch.device("cpu"))
    return index[:, 0].numpy().astype(np.uint64), weights.float().numpy()


def _vertically(planes: Tensor, taps: Taps) -> Tensor:
    out = planes.new_empty(len(planes), len(taps[0]), planes.shape[2], dtype=torch.float32)
    parallel(_mix_rows, out.shape[0] * out.shape[1], planes, *taps, out)
    return out


def _horizontally(planes: Tensor, taps: Taps) -> Tensor:
    rows = planes.flatten(0, 1).float()
    out = rows.new_empty(len(rows), len(taps[0]))
    parallel(_mix_columns, len(rows), rows, *taps, out)
    return out.view(*planes.shape[:2], -1)


def _resample(planes: Tensor, down: Taps, across: Taps) -> Tensor:
    flat = planes.flatten(0, 1)
    if len(down[0]) <= planes.shape[2]:
        out = _horizontally(_vertically(flat, down), across)
    else:
        out = _vertically(_horizontally(flat, across), down)
    return out.unflatten(0, planes.shape[:2])


def interpolate(planes: Tensor, height: int, width: int, mode: Interpolation) -> Tensor:
    sides = zip(planes.shape[2:], (height, width), strict=True)
    return _resample(planes, *(_taps(old, new, old / new, mode) for old, new in sides))


def paint_patches(grid: Tensor, patch_size: int, size: Sequence[int], mode: str) -> Tensor:
    if mode != "bilinear":
        return NotImplemented
    sides = zip(grid.shape[2:], size, strict=True)
    return _resample(grid, *(_taps(old, new, 1 / patch_size, mode) for old, new in sides))
