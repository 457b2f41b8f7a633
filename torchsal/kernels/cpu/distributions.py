"""Sums over a map and a density in float64, in one vectorised pass each."""

import numpy as np
import torch
from numpy import float64, int64, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.scoring import EPS

_BLOCK = 2**16  # pixels a job, so that threads can share one large map
_PRODUCT, _MINIMUM, _DIVERGENCE = range(3)


@jit
def _moments(start: int, stop: int, rows: ndarray, out: ndarray) -> None:
    """Each block's sum and sum of squares, about the row's first value."""
    for job in range(start, stop):
        image, block = divmod(job, out.shape[1])
        values, first = rows[image, block * _BLOCK : (block + 1) * _BLOCK], float64(rows[image, 0])
        total = squares = 0.0
        for at in range(len(values)):
            difference = values[at] - first
            total, squares = total + difference, squares + difference * difference
        out[image, block, 0], out[image, block, 1] = total, squares


@jit
def _scalings(rows: ndarray, lows: ndarray, highs: ndarray, sums: ndarray, out: ndarray) -> None:
    pixels = rows.shape[1]
    for image in range(len(rows)):
        low, high, shift, squares = float64(lows[image]), float64(highs[image]), 0.0, 0.0
        for block in range(sums.shape[1]):
            shift, squares = shift + sums[image, block, 0], squares + sums[image, block, 1]
        shift /= pixels
        mean, variance = rows[image, 0] + shift, squares / pixels - shift**2
        lift = -low if low < 0 else 0
        stretch, standard, normal = out[0, image], out[1, image], out[2, image]
        stretch[0], stretch[1] = -low, high - low if high > low else 1
        standard[0], standard[1] = -mean, np.sqrt(variance) if variance > 0 else 1
        normal[0], normal[1] = lift, (mean + lift) * pixels
        if high == -lift:
            normal[0], normal[1] = lift + 1, pixels


@inline
def _log_ratio(above: float, below: float) -> float:
    """Of positive normal numbers, to 1e-14, in arithmetic that vectorises where libm does not."""
    bits = float64(below).view(int64)
    octaves = (float64(above).view(int64) - bits + (1 << 51)) >> 52
    near = int64(bits + (octaves << 52)).view(float64)
    s = (above - near) / (above + near)
    series = 1 / 17
    for odd in range(15, 0, -2):
        series = series * (s * s) + 1 / odd
    return 2 * s * series + np.int32(octaves) * 0.6931471805599453


@jit
def _sum(
    start: int,
    stop: int,
    term: int,
    rows: ndarray,
    human: ndarray,
    ours: ndarray,
    theirs: ndarray,
    out: ndarray,
) -> None:
    for job in range(start, stop):
        image, block = divmod(job, out.shape[1])
        part, total = slice(block * _BLOCK, (block + 1) * _BLOCK), 0.0
        x, x_shift, x_gain = rows[image, part], ours[image, 0], 1 / ours[image, 1]
        y, y_shift, y_gain = human[image, part], theirs[image, 0], 1 / theirs[image, 1]
        if term == _PRODUCT:
            for at in range(len(x)):
                total += (x[at] + x_shift) * (y[at] + y_shift)
            total *= x_gain * y_gain / rows.shape[1]
        elif term == _MINIMUM:
            for at in range(len(x)):
                model, truth = (x[at] + x_shift) * x_gain, (y[at] + y_shift) * y_gain
                total += model if model < truth else truth
        else:
            for at in range(len(x)):
                model, truth = (x[at] + x_shift) * x_gain + EPS, (y[at] + y_shift) * y_gain
                total += truth * _log_ratio(truth + EPS * model, model)
        out[image, block] = total


def _total(term: int, rows: Tensor, *others: Tensor) -> Tensor:
    images, pixels = rows.shape
    out = np.empty((images, -(-pixels // _BLOCK)))
    parallel(_sum, out.size, term, rows, *others, out)
    return torch.from_numpy(out.sum(1) if pixels > _BLOCK else out.ravel())


def scalings(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values = array(rows)
    images, blocks = len(values), -(-values.shape[1] // _BLOCK)
    sums, out = np.empty((images, blocks, 2)), np.empty((3, images, 2))
    parallel(_moments, images * blocks, values, sums)
    _scalings(values, values.min(1), values.max(1), sums, out)
    return torch.from_numpy(out[0]), torch.from_numpy(out[1]), torch.from_numpy(out[2])


def correlation(rows: Tensor, human: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    return _total(_PRODUCT, rows, human, ours, theirs)


def similarity(rows: Tensor, human: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    return _total(_MINIMUM, rows, human, ours, theirs)


def divergence(rows: Tensor, human: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    return _total(_DIVERGENCE, rows, human, ours, theirs)
