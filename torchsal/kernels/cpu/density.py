"""Gaussian rarity from a few weighted landmarks that stand for all the samples."""

import math

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.elementary import one_minus_exp2
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.tolerances import KERNEL_NOISE, LANDMARK_ERROR, LARGEST_WINDOW, MOST_LANDMARKS


@inline
def _unlikeness(samples: ndarray, j: int, scale: float32, out: ndarray) -> None:
    """One minus column j of the kernel matrix of (taps, n) samples."""
    out[:] = 0
    for tap in range(len(samples)):
        center = samples[tap, j]
        for i in range(len(out)):
            out[i] += (samples[tap, i] - center) * (samples[tap, i] - center)
    for i in range(len(out)):
        out[i] = one_minus_exp2(out[i] * scale)


@inline
def _factorize(samples: ndarray, scale: float32, factor: ndarray, pivots: ndarray) -> int:
    """A partial Cholesky factor of the samples' kernel matrix. Returns its rank; 0 if too high.

    Each pivot is the sample that explains most of the density that is still unexplained.
    """
    count = samples.shape[1]
    unlike, errors, variances = np.empty(count, float32), np.ones(count), np.ones(count)
    for j in range(count):
        _unlikeness(samples, j, scale, unlike)
        for i in range(count):
            errors[i] -= unlike[i] * (1 / count)
    low, high = 1.0, 0.0
    for density in errors:
        low, high = min(low, density), max(high, density)
    noise = KERNEL_NOISE * (1 - low) + 1e-13
    for rank in range(len(factor)):
        pivot, best, worst = 0, 0.0, 0.0
        for i in range(count):
            gain = errors[i] * errors[i] / (abs(variances[i]) + noise)
            worst = max(worst, abs(errors[i]))
            if gain > best:
                pivot, best = i, gain
        if worst <= LANDMARK_ERROR * (high - low) + noise:
            return rank
        if variances[pivot] < 0.1 * noise:
            break
        pivots[rank], column = pivot, factor[rank]
        _unlikeness(samples, pivot, scale, unlike)
        for i in range(count):
            column[i] = 1.0 - unlike[i]
        for earlier in range(rank):
            overlap = factor[earlier, pivot]
            for i in range(count):
                column[i] -= overlap * factor[earlier, i]
        length = np.sqrt(variances[pivot])
        explained = errors[pivot] / length
        for i in range(count):
            column[i] /= length
            variances[i] -= column[i] * column[i]
            errors[i] -= column[i] * explained
    return 0


@jit
def _weigh(start: int, stop: int, samples: ndarray, scale: float32, weights: ndarray) -> None:
    """Weights for the landmarks whose density equals that of all the samples at each landmark."""
    count = samples.shape[2]
    factor, pivots = np.empty((MOST_LANDMARKS, count)), np.empty(MOST_LANDMARKS, np.int64)
    solution = np.empty(MOST_LANDMARKS)
    for plane in range(start, stop):
        rank = _factorize(samples[plane], scale, factor, pivots)
        weights[plane] = 0 if rank else 1 / count
        for j in range(rank - 1, -1, -1):
            target = 0.0
            for i in range(count):
                target += factor[j, i] / count
            for later in range(j + 1, rank):
                target -= factor[j, pivots[later]] * solution[later]
            weights[plane, pivots[j]] = solution[j] = target / factor[j, pivots[j]]


@jit
def _rarity(
    start: int,
    stop: int,
    planes: ndarray,
    offsets: tuple[uint64, ...],
    samples: ndarray,
    weights: ndarray,
    scale: float32,
    out: ndarray,
) -> None:
    # Rows run on into each other, margins included, so that the inner loop is long.
    width = planes.shape[2]
    rows = max(1, 2048 // width)
    totals, sample = np.empty(rows * width, float32), np.empty(len(offsets), float32)
    for plane in range(len(planes)):
        rest = 1.0
        for j in range(weights.shape[1]):
            rest -= weights[plane, j]
        for top in range(start, stop, rows):
            height = min(rows, stop - top)
            pixels = planes[plane].reshape(-1)[top * width :]
            totals[:] = rest
            for j in range(weights.shape[1]):
                weight = float32(weights[plane, j])
                if weight:
                    for tap in range(len(offsets)):
                        sample[tap] = samples[plane, tap, j]
                    for i in range((height - 1) * width + out.shape[2]):
                        distance = float32(0)
                        for tap in range(len(offsets)):
                            difference = pixels[uint64(i) + offsets[tap]] - sample[tap]
                            distance += difference * difference
                        totals[i] += weight * one_minus_exp2(distance * scale)
            for y in range(height):
                for x in range(out.shape[2]):
                    out[plane, top + y, x] = totals[uint64(y * width + x)]


def rarity(planes: Tensor, samples: Tensor, sigma: float) -> Tensor:
    window = math.isqrt(samples.shape[2])
    if window > LARGEST_WINDOW:
        return NotImplemented
    count, height, width = planes.shape
    samples, scale = samples.mT.contiguous(), float32(math.log2(math.e) / sigma**2)
    weights = np.empty((count, samples.shape[2]))
    parallel(_weigh, count, samples, scale, weights)
    offsets = tuple(uint64(y * width + x) for y in range(window) for x in range(window))
    out = planes.new_empty(count, height - window + 1, width - window + 1)
    parallel(_rarity, out.shape[1], planes, offsets, samples, weights, scale, out)
    return out
