"""Gaussian rarity from a few landmarks, whose kernels interpolate those of all the samples."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import in_turns, inline, jit
from torchsal.kernels.cpu.vectors import (
    WIDTH,
    Lanes,
    as_exponent,
    load,
    load_first,
    ordinals,
    scratch,
    spread,
    store,
    store_first,
    where,
    whole,
)
from torchsal.kernels.tolerances import KERNEL_NOISE, LANDMARK_ERROR, LARGEST_WINDOW, MOST_LANDMARKS

# The row and column of each value of a window. As a tuple, its loops are unrolled.
Taps = tuple[tuple[int, int], ...]

_STRIP = 16  # rows
_ROUNDING = 1.5 * 2**23 + 127  # adding it leaves a whole number, biased, in a float's last bits


class Frame(NamedTuple):
    """Where each row and column of a mirrored plane comes from, and the unit of its values."""

    rows: ndarray
    columns: ndarray
    scale: float32  # makes the kernel 2^-|x - s|²


@inline
def _unlikeness(values: ndarray, y: int, x: int, taps: Taps, samples: ndarray, j: int) -> Lanes:
    """One minus the kernel between sample j and the windows from (y, x) on, however small."""
    even = odd = spread(-0.0)  # Two sums halve the latency.
    for tap in range(len(taps)):
        difference = load(values, (y + taps[tap][0], x + taps[tap][1])) - samples[tap, np.uint64(j)]
        even, odd = odd, even + difference * difference
    distance = min(even + odd, 30)
    rounded = _ROUNDING - distance
    f = (_ROUNDING - rounded) - distance
    series = (((1.3381e-3 * f + 9.6713e-3) * f + 5.55036e-2) * f + 0.24022223) * f + 0.69314718
    power = as_exponent(rounded)
    return (1 - power) - (power * f) * series


@inline
def _fill(plane: ndarray, frame: Frame, top: int, count: int, strip: ndarray) -> None:
    """`count` rows of the mirrored plane."""
    width = plane.shape[1]
    margin = (len(frame.columns) - width) // 2
    for y in range(count):
        row = frame.rows[top + y]
        for x in range(0, width, WIDTH):
            store(strip, (y, margin + x), load_first(plane, (row, x), width - x) * frame.scale)
        for edge in range(2 * margin):
            x = edge if edge < margin else edge + width
            strip[y, x] = plane[row, frame.columns[x]] * frame.scale


@inline
def _sample_rarities(samples: ndarray, count: int, taps: Taps, sums: ndarray, out: ndarray) -> None:
    """Over every pair of samples once, as the kernel is symmetric."""
    for i in range(0, count, WIDTH):
        total, real = spread(0), where(ordinals() < count - i, 1, 0)
        for j in range(min(i + WIDTH, count)):
            unlikeness = _unlikeness(samples, 0, i, taps, samples, j)
            total += unlikeness
            store(sums, (j, 0), load(sums, (j, 0)) + unlikeness * real if j < i else spread(0))
        store(out, i, total)
    for j in range(count):
        out[j] = (out[j] + sum(load(sums, (j, 0)))) / float32(count)


@inline
def _factorize(
    samples: ndarray, count: int, taps: Taps, work: ndarray, factor: ndarray, pivots: ndarray
) -> int:
    """A partial Cholesky factor of the samples' kernel matrix. Returns its rank; 0 if too high.

    Each pivot is the sample that explains most of the density that is still unexplained. The first
    is eliminated in terms of unlikeness, or float32 would lose the kernel of a faint plane. `work`
    comes with the samples' rarities in its first row, and gets that unlikeness in its last.
    """
    rarities, errors, variances, apart = work[0], work[1], work[2], work[3]
    pivot, high = 0, float32(0)
    for j in range(count):
        pivot, high = j if rarities[j] < rarities[pivot] else pivot, max(high, rarities[j])
    low, noise = rarities[pivot], KERNEL_NOISE * high + 1e-13
    for rank in range(len(factor)):
        pivots[rank], variance = pivot, variances[pivot] if rank else float32(1)
        if not variance >= 0.1 * noise:
            break
        inverse, pivot_apart = 1 / np.sqrt(variance), apart[pivot]
        explained = errors[pivot] * inverse
        worst = best = choice = spread(0)
        for i in range(0, count, WIDTH):
            u, place = _unlikeness(samples, 0, i, taps, samples, pivot), ordinals() + i
            if rank:
                column = load(apart, i) * (1 - pivot_apart) + (pivot_apart - u)
                for earlier in range(1, rank):
                    column -= factor[earlier, np.uint64(pivot)] * load(factor, (earlier, i))
                column *= inverse
                error = load(errors, i) - column * explained
                left = load(variances, i) - column * column
            else:
                store(apart, i, u)
                column, error, left = 1 - u, u * (1 - low) + (low - load(rarities, i)), u * (2 - u)
            error = where(place < count, error, 0)
            store(factor, (rank, i), where(place < count, column, 0))
            store(errors, i, error)
            store(variances, i, left)
            gain = error * error / (abs(left) + noise)
            worst, choice = max(abs(error), worst), where(gain > best, place, choice)
            best = max(gain, best)
        if max(worst) <= LANDMARK_ERROR * (high - low) + noise:
            return rank + 1
        pivot = int(max(where(best == max(best), choice, 0)))
    return 0


@jit
def _fit(
    plane: ndarray,
    frame: Frame,
    sources: ndarray,
    by_tap: Taps,
    samples: ndarray,
    landmarks: ndarray,
) -> tuple[ndarray, ndarray]:
    """Fill in the (taps, n) samples, and which of them are landmarks.

    Returns the (landmarks, n) shares in which those stand for each sample, or no rows if all the
    samples have to serve; and the work rows of `_factorize`.
    """
    count = sources.shape[1]
    values = plane.ravel()
    for tap in range(len(sources)):
        for j in range(count):
            samples[tap, j] = values[sources[tap, j]] * frame.scale
    work, shares = scratch(4, count), scratch(MOST_LANDMARKS, count)
    _sample_rarities(samples, count, by_tap, scratch(count, WIDTH), work[0])
    rank = _factorize(samples, count, by_tap, work, shares, landmarks)
    overlaps = work[1]
    for j in range(rank - 1, -1, -1):
        for later in range(j, rank):
            overlaps[later] = shares[j, landmarks[later]]
        for i in range(0, count, WIDTH):
            share = load(shares, (j, i))
            for later in range(j + 1, rank):
                share -= overlaps[later] * load(shares, (later, i))
            store(shares, (j, i), share * (1 / overlaps[j]))
    for j in range(0 if rank else count):
        landmarks[j] = j
    return shares[:rank], work


@inline
def _blend(shares: ndarray, samples: ndarray, count: int, out: ndarray) -> None:
    """For each landmark, the mean over the samples of its share times each of their rows."""
    for j in range(len(shares) or count):
        for row in range(len(samples)):
            total = spread(0)
            for i in range(0, count if len(shares) else 0, WIDTH):
                total += load(shares, (j, i)) * load(samples, (row, i))
            out[row, j] = (sum(total) if len(shares) else samples[row, j]) / float32(count)


@inline
def _sources(frame: Frame, width: int, positions: ndarray, taps: Taps) -> ndarray:
    """(taps, n): where in a flattened plane each value of the samples lies."""
    sources = np.empty((len(taps), len(positions)), np.uint64)
    for tap in range(len(taps)):
        for j in range(len(positions)):
            y, x = positions[j, 0] + taps[tap][0], positions[j, 1] + taps[tap][1]
            sources[tap, j] = frame.rows[y] * width + frame.columns[x]
    return sources


@inline
def _workspace(frame: Frame, count: int, taps: Taps) -> tuple[ndarray, ndarray, ndarray]:
    """For a strip of a plane; its samples, over a row of ones; and its landmarks."""
    strip = scratch(_STRIP + taps[-1][0], whole(len(frame.columns)) + WIDTH)
    samples = scratch(len(taps) + 1, count)
    strip[:], samples[:], samples[-1] = 0, 0, 1
    return strip, samples, np.empty(max(count, MOST_LANDMARKS), np.int64)


@jit
def _rarity(
    start: int,
    stop: int,
    planes: ndarray,
    frame: Frame,
    positions: ndarray,
    taps: Taps,
    by_tap: Taps,
    out: ndarray,
) -> None:
    (height, width), count = planes.shape[1:], len(positions)
    strip, samples, landmarks = _workspace(frame, count, taps)
    sources = _sources(frame, width, positions, taps)
    weights = scratch(1, count)
    for index in range(start // height, (stop - 1) // height + 1):
        plane = planes[index]
        shares, work = _fit(plane, frame, sources, by_tap, samples, landmarks)
        _blend(shares, samples[-1:], count, weights)
        # What the weights' sum lacks of 1 follows from the first landmark's own rarity.
        rank, rest = len(shares) or count, work[0, landmarks[0]] if len(shares) else float32(0)
        for j in range(len(shares)):
            rest -= weights[0, j] * work[3, landmarks[j]]
        bottom = min(stop - index * height, height)
        for top in range(max(start - index * height, 0), bottom, _STRIP):
            rows = min(_STRIP, bottom - top)
            _fill(plane, frame, top, rows + taps[-1][0], strip)
            for y in range(rows):
                for x in range(0, width, WIDTH):
                    total = spread(rest)
                    for j in range(rank):
                        unlikeness = _unlikeness(strip, y, x, taps, samples, landmarks[j])
                        total += weights[0, j] * unlikeness
                    store_first(out, (index, top + y, x), total, width - x)


@inline
def _drain(strip: ndarray, frame: Frame, top: int, count: int, plane: ndarray) -> None:
    """The transpose of `_fill`, which adds to the plane."""
    width = plane.shape[1]
    margin = (len(frame.columns) - width) // 2
    for y in range(count):
        row = frame.rows[top + y]
        for edge in range(2 * margin):
            x = edge if edge < margin else edge + width
            strip[y, margin + frame.columns[x]] += strip[y, x]
        for x in range(0, width, WIDTH):
            values = load(strip, (y, margin + x)) * frame.scale
            store_first(plane, (row, x), load_first(plane, (row, x), width - x) + values, width - x)


@jit
def _rarity_gradient(
    start: int,
    stop: int,
    grad: ndarray,
    planes: ndarray,
    frame: Frame,
    positions: ndarray,
    taps: Taps,
    by_tap: Taps,
    out: ndarray,
) -> None:
    """A pair's slope is k·(x - s). Only k is interpolated, which is far better than its slope."""
    (height, width), count, size = planes.shape[1:], len(positions), len(taps)
    strip, samples, landmarks = _workspace(frame, count, taps)
    sources = _sources(frame, width, positions, taps)
    slopes, targets = scratch(*strip.shape), scratch(*samples.shape)
    windows = scratch(size, WIDTH)  # aligned, as each is read again for every landmark
    for index in range(start, stop):
        plane, to_plane = planes[index], out[index]
        shares, _ = _fit(plane, frame, sources, by_tap, samples, landmarks)
        rank = len(shares) or count
        _blend(shares, samples, count, targets)
        # Of each landmark: its pull on the pixels at hand, and the pulls' sums with each tap.
        pulls, moments = scratch(rank, WIDTH), scratch(rank, (size + 1) * WIDTH)
        moments[:], to_plane[:] = 0, 0
        for top in range(0, height, _STRIP):
            rows = min(_STRIP, height - top)
            _fill(plane, frame, top, rows + taps[-1][0], strip)
            slopes[:] = 0
            for y in range(rows):
                for x in range(0, width, WIDTH):
                    weight = load_first(grad, (index, top + y, x), width - x) * (2 * math.log(2))
                    total = spread(0)
                    for tap in range(size):
                        store(windows, (tap, 0), load(strip, (y + taps[tap][0], x + taps[tap][1])))
                    for j in range(rank):
                        unlikeness = _unlikeness(windows, 0, 0, by_tap, samples, landmarks[j])
                        pull = weight - weight * unlikeness
                        total += pull * targets[size, j]
                        store(pulls, (j, 0), pull)
                        _add(moments, j, size * WIDTH, pull)
                    for tap in range(size):
                        values = load(windows, (tap, 0))
                        slope = total * values
                        for j in range(rank):
                            pull = load(pulls, (j, 0))
                            slope -= pull * targets[tap, j]
                            _add(moments, j, tap * WIDTH, pull * values)
                        _add(slopes, y + taps[tap][0], x + taps[tap][1], slope)
            _drain(slopes, frame, top, rows + taps[-1][0], to_plane)
        _pull_samples(moments, shares, samples, sources, frame.scale, to_plane.ravel())


@inline
def _add(array: ndarray, row: int, column: int, lanes: Lanes) -> None:
    store(array, (row, column), load(array, (row, column)) + lanes)


@inline
def _pull_samples(
    moments: ndarray,
    shares: ndarray,
    samples: ndarray,
    sources: ndarray,
    scale: float32,
    out: ndarray,
) -> None:
    """Share the landmarks' moments out to the samples, and add their gradients where they lie."""
    count, sums = sources.shape[1], scratch(*samples.shape)
    sums[:] = 0
    for row in range(len(sums)):
        for j in range(len(moments)):
            moment = sum(load(moments, (j, row * WIDTH))) * scale / float32(count)
            if not len(shares):
                sums[row, j] = moment
            for i in range(0, count if len(shares) else 0, WIDTH):
                _add(sums, row, i, moment * load(shares, (j, i)))
    for tap in range(len(sources)):
        for j in range(count):
            out[sources[tap, j]] += samples[tap, j] * sums[-1, j] - sums[tap, j]


@lru_cache(256)
def _frame(height: int, width: int, window: int, sigma: float) -> Frame:
    rows, columns = (np.pad(np.arange(n), window // 2, "reflect") for n in (height, width))
    return Frame(rows, columns, float32(math.sqrt(math.log2(math.e)) / sigma))


def _arguments(planes: Tensor, positions: Tensor, window: int, sigma: float) -> tuple[Any, ...]:
    taps = tuple(divmod(tap, window) for tap in range(window**2))
    frame = _frame(*planes.shape[-2:], window, sigma)
    return planes.flatten(0, 1), frame, positions, taps, tuple((tap, 0) for tap in range(window**2))


def rarity(planes: Tensor, positions: Tensor, window: int, sigma: float) -> Tensor:
    if window > LARGEST_WINDOW:
        return NotImplemented
    out = planes.new_empty(planes.shape)
    arguments = _arguments(planes, positions, window, sigma)
    in_turns(_rarity, planes.shape[:3].numel(), planes.shape[2], *arguments, out.flatten(0, 1))
    return out


def rarity_gradient(
    grad: Tensor, planes: Tensor, positions: Tensor, window: int, sigma: float
) -> Tensor:
    if window > LARGEST_WINDOW:
        return NotImplemented
    out = planes.new_empty(planes.shape)
    arguments = grad.flatten(0, 1), *_arguments(planes, positions, window, sigma)
    in_turns(_rarity_gradient, planes.shape[:2].numel(), 1, *arguments, out.flatten(0, 1))
    return out
