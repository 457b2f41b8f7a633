"""Gaussian rarity from a few weighted landmarks that stand for all the samples."""

import math

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.cpu.elementary import one_minus_exp2
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.tolerances import KERNEL_NOISE, LANDMARK_ERROR, LARGEST_WINDOW, MOST_LANDMARKS

# Where each value of a window lies from its first. As a tuple, its loops are unrolled.
Offsets = tuple[uint64, ...]


@inline
def _unlikeness(
    values: ndarray, at: int, offsets: Offsets, sample: ndarray, scale: float32
) -> float32:
    """One minus the kernel between `sample` and the window that starts at `values[at]`."""
    distance = float32(0)
    for tap in range(len(offsets)):
        difference = values[uint64(at) + offsets[tap]] - sample[tap]
        distance += difference * difference
    return one_minus_exp2(distance * scale)


@inline
def _factorize(
    samples: ndarray,
    by_tap: ndarray,
    offsets: Offsets,
    scale: float32,
    factor: ndarray,
    pivots: ndarray,
) -> int:
    """A partial Cholesky factor of the samples' kernel matrix. Returns its rank; 0 if too high.

    Each pivot is the sample that explains most of the density that is still unexplained.
    """
    count = len(samples)
    errors, variances, gains = np.empty(count), np.ones(count), np.empty(count)
    for j in range(count):
        total = float32(0)
        for i in range(count):
            total += _unlikeness(by_tap, i, offsets, samples[j], scale)
        errors[j] = 1 - total / count
    low, high = 1.0, 0.0
    for density in errors:
        low, high = min(low, density), max(high, density)
    noise = KERNEL_NOISE * (1 - low) + 1e-13
    for rank in range(len(factor)):
        pivot = unexplained = 0
        for i in range(count):
            gains[i] = errors[i] * errors[i] / (abs(variances[i]) + noise)
            unexplained += abs(errors[i]) > LANDMARK_ERROR * (high - low) + noise
        if not unexplained:
            return rank
        for i in range(count):
            if gains[i] > gains[pivot]:
                pivot = i
        if variances[pivot] < 0.1 * noise:
            break
        pivots[rank], column = pivot, factor[rank]
        for i in range(count):
            column[i] = 1.0 - _unlikeness(by_tap, i, offsets, samples[pivot], scale)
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
def _weigh(
    start: int,
    stop: int,
    samples: ndarray,
    by_tap: ndarray,
    offsets: Offsets,
    scale: float32,
    weights: ndarray,
) -> None:
    """Weights for the landmarks whose density equals that of all the samples at each landmark."""
    count = samples.shape[1]
    factor, pivots = np.empty((MOST_LANDMARKS, count)), np.empty(MOST_LANDMARKS, np.int64)
    solution = np.empty(MOST_LANDMARKS)
    for plane in range(start, stop):
        rank = _factorize(samples[plane], by_tap[plane], offsets, scale, factor, pivots)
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
    offsets: Offsets,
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
                        sample[tap] = samples[plane, j, tap]
                    for i in range((height - 1) * width + out.shape[2]):
                        totals[i] += weight * _unlikeness(pixels, i, offsets, sample, scale)
            for y in range(height):
                for x in range(out.shape[2]):
                    out[plane, top + y, x] = totals[uint64(y * width + x)]


@jit
def _rarity_gradients(
    start: int,
    stop: int,
    grad: ndarray,
    planes: ndarray,
    offsets: Offsets,
    samples: ndarray,
    scale: float32,
    to_planes: ndarray,
    to_samples: ndarray,
) -> None:
    """Over every sample, since landmarks fit the density but not its slope at each sample."""
    pulls, sample = np.empty(1024, float32), np.empty(len(offsets), float32)
    windows = planes.shape[1] - int(offsets[-1])
    for plane in range(start, stop):
        for first in range(0, windows, len(pulls)):
            length = min(len(pulls), windows - first)
            pixels, weights = planes[plane, first:], grad[plane, first:]
            for j in range(samples.shape[1]):
                for tap in range(len(offsets)):
                    sample[tap] = samples[plane, j, tap]
                for i in range(length):
                    likeness = float32(1) - _unlikeness(pixels, i, offsets, sample, scale)
                    pulls[i] = weights[i] * likeness
                for tap in range(len(offsets)):
                    at = first + int(offsets[tap])
                    values, slopes, total = planes[plane, at:], to_planes[plane, at:], float32(0)
                    for i in range(length):
                        slope = pulls[i] * (values[i] - sample[tap])
                        slopes[i] += slope
                        total += slope
                    to_samples[plane, j, tap] -= total


def _window_offsets(window: int, width: int) -> Offsets:
    return tuple(uint64(y * width + x) for y in range(window) for x in range(window))


def _exponent_scale(sigma: float) -> float32:
    return float32(math.log2(math.e) / sigma**2)


def rarity(planes: Tensor, samples: Tensor, sigma: float) -> Tensor:
    (batch, height, width), (count, taps) = planes.shape, samples.shape[1:]
    window, scale = math.isqrt(taps), _exponent_scale(sigma)
    if window > LARGEST_WINDOW:
        return NotImplemented
    weights = np.empty((batch, count))
    by_tap = samples.mT.flatten(1), tuple(uint64(tap * count) for tap in range(taps))
    parallel(_weigh, batch, samples, *by_tap, scale, weights)
    out = planes.new_empty(batch, height - window + 1, width - window + 1)
    offsets = _window_offsets(window, width)
    parallel(_rarity, out.shape[1], planes, offsets, samples, weights, scale, out)
    return out


def rarity_gradients(
    grad: Tensor, planes: Tensor, samples: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    window = math.isqrt(samples.shape[2])
    if window > LARGEST_WINDOW:
        return NotImplemented
    grad = F.pad(grad * (2 / samples.shape[1] / sigma**2), (0, window - 1))
    to_planes, to_samples = planes.new_zeros(planes.shape), samples.new_zeros(samples.shape)
    inputs = grad.flatten(1), planes.flatten(1), _window_offsets(window, planes.shape[2]), samples
    outputs = to_planes.flatten(1), to_samples
    parallel(_rarity_gradients, len(planes), *inputs, _exponent_scale(sigma), *outputs)
    return to_planes, to_samples
