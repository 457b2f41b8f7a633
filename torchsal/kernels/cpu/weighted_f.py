"""The weighted F-measure, which looks no further from the object than its weights vary."""

from itertools import product

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint8, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.cpu.vectors import (
    WIDTH,
    Lanes,
    as_exponent,
    load,
    load_first,
    ordinals,
    scratch,
    spread,
    sqrt,
    store,
    store_first,
    where,
    whole,
)
from torchsal.kernels.scoring import DEPENDENCY, EPS, HALVING, RADIUS, REACH

_BAND = 64  # rows a job
_SUMMED = 4096  # terms of a float32 sum
_NEAR = 2 * RADIUS**2  # squared distances up to this need their nearest pixel
_ROUNDING = 1.5 * 2**23 + 127  # adding it leaves a whole number, biased, in a float's last bits
_SQUARES = np.arange(-REACH - 3, REACH + 4, dtype=float32) ** 2
_TAPS = tuple(map(float32, DEPENDENCY.taps))
# (squared length, x, y) in the order in which ties are settled, and where each length begins.
_OFFSETS = np.array(
    sorted((x * x + y * y, x, y) for x, y in product(range(-2 * RADIUS, 2 * RADIUS + 1), repeat=2))
)
_FIRST = np.searchsorted(_OFFSETS[:, 0], np.arange(_NEAR + 1))


@jit
def _along_rows(
    start: int, stop: int, masks: ndarray, gaps: ndarray, filled: ndarray, sources: ndarray
) -> None:
    """Each pixel's squared distance from the object within its row, if the row has any of it."""
    _, height, width = masks.shape
    for item in range(start, stop):
        image, y = divmod(item, height)
        row, out, left, right = masks[image, y], gaps[image, y], int32(width), int32(-1)
        area = int32(0)
        for x in range(width):
            sources[image, y, x] = y * width + x
            area = int32(area + (row[x] != 0))  # Pillow's true is 255.
            left = min(left, int32(x if row[x] else width))
            right = max(right, int32(x if row[x] else -1))
        filled[image, y] = right >= 0
        if right < 0:
            continue
        for x in range(0, width, WIDTH):
            gap = max(max(left - x - ordinals(), x - right + ordinals()), 0)
            store(out, x, gap * gap)
        x, holes = int(left), int(right - left + 1 - area)
        while holes:
            while row[uint64(x)]:
                x += 1
            last = x - 1
            while not row[uint64(x)]:
                x += 1
            for at in range(last + 1, x):
                out[uint64(at)] = min(at - last, x - at) ** 2
            holes -= x - last - 1


@inline
def _weight(distance: Lanes) -> Lanes:
    exponent = distance * (-1 / HALVING)
    rounded = _ROUNDING + exponent
    f = exponent - (rounded - _ROUNDING)
    series = ((1.5353e-4 * f + 1.339887e-3) * f + 9.618437e-3) * f + 5.550332e-2
    series = ((series * f + 0.24022648) * f + 0.6931472) * f + 1
    return where(distance > 0, 2 - as_exponent(rounded) * series, 0)


@inline
def _nearest(mask: ndarray, y: int, x: int, square: int) -> int:
    height, width = mask.shape
    at = _FIRST[square]
    while True:
        row, column = y + _OFFSETS[at, 2], x + _OFFSETS[at, 1]
        if 0 <= row < height and 0 <= column < width and mask[row, column]:
            return row * width + column
        at += 1


@jit
def _down_strips(
    start: int,
    stop: int,
    masks: ndarray,
    gaps: ndarray,
    filled: ndarray,
    weights: ndarray,
    sources: ndarray,
) -> None:
    """The least squared distance over the rows, for a vector of columns at a time."""
    _, height, width = masks.shape
    squares, found = scratch(height, WIDTH), scratch(4, WIDTH)
    for job in range(start, stop):
        image, strip = divmod(job, -(-width // WIDTH))
        left, mask = strip * WIDTH, masks[image]
        count, top, bottom, floor = min(WIDTH, width - left), height, -1, spread(REACH**2)
        for y in range(height):
            square = spread(REACH**2)
            if filled[image, y]:
                square = min(square, load(gaps, (image, y, left)))
                floor, top, bottom = min(floor, square), min(top, y), y
            store(squares, (y, 0), square)
        reach = REACH
        for first in range(0, height, 4):  # rows at once
            a = b = c = d = spread(REACH**2)
            for other in range(max(first - reach, top), min(first + 3 + reach, bottom) + 1):
                square, at = load(squares, (uint64(other), 0)), first - other + REACH + 3
                a = min(a, square + _SQUARES[uint64(at)])
                b = min(b, square + _SQUARES[uint64(at + 1)])
                c = min(c, square + _SQUARES[uint64(at + 2)])
                d = min(d, square + _SQUARES[uint64(at + 3)])
            # The next four are at most four further from the object.
            reach = int(np.sqrt(max(min(d + 8 * sqrt(d) + 17, REACH**2) - floor)))
            store(found, (0, 0), a)
            store(found, (1, 0), b)
            store(found, (2, 0), c)
            store(found, (3, 0), d)
            for y in range(first, min(first + 4, height)):
                least = load(found, (y - first, 0))
                store_first(weights, (image, y, left), _weight(sqrt(least)), count)
                if min(where(least > 0, least, REACH)) <= _NEAR:
                    for x in range(count):
                        near = int(found[y - first, x])
                        if 0 < near <= _NEAR:
                            sources[image, y, left + x] = _nearest(mask, y, left + x, near)


@jit
def _ranges(levels: ndarray, out: ndarray) -> None:
    for image in range(len(levels)):
        low, high = uint8(255), uint8(0)
        for at in range(levels.shape[1]):
            low, high = min(low, levels[image, at]), max(high, levels[image, at])
        out[image, 0], out[image, 1] = (low, high) if high > low else (uint8(0), uint8(255))


@inline
def _missed(errors: ndarray, y: int, weights: ndarray, line: ndarray) -> float:
    """One row's errors in the object. `errors` has a margin of `RADIUS` all round."""
    for x in range(0, len(line), WIDTH):
        total = spread(0)
        for k in range(len(_TAPS)):
            total += _TAPS[k] * load(errors, (y + k, x))
        store(line, x, total)
    missed = spread(0)
    for x in range(0, len(weights), WIDTH):
        blurred, count = spread(0), len(weights) - x
        for k in range(len(_TAPS)):
            blurred += _TAPS[k] * load(line, x + k)
        least = min(blurred, load(errors, (y + RADIUS, x + RADIUS)))
        missed += where(load_first(weights, x, count) == 0, where(ordinals() < count, least, 0), 0)
    return sum(missed)


@inline
def _extent(weights: ndarray) -> tuple[int, int, int, int, int]:
    """The object's area in some rows, and its top, bottom, left and right there."""
    height, width = weights.shape
    area, top, bottom, left, right = 0, height, 0, width, 0
    lowest = np.ones(whole(width), float32)
    for y in range(height):
        found = spread(0)
        for x in range(0, width, WIDTH):
            weight = where(ordinals() < width - x, load_first(weights, (y, x), width - x), 1)
            store(lowest, x, min(weight, load(lowest, x)))
            found += where(weight == 0, 1, 0)
        if sum(found) > 0:
            area, top, bottom = area + int(sum(found)), min(top, y), y + 1
    for x in range(width):
        if lowest[x] == 0:
            left, right = min(left, x), x + 1
    return area, top, bottom, left, right


@jit
def _sum_errors(
    start: int,
    stop: int,
    levels: ndarray,
    ranges: ndarray,
    weights: ndarray,
    sources: ndarray,
    out: ndarray,
) -> None:
    """Each band's area, and its misses and false positives in levels."""
    _, height, width = weights.shape
    for job in range(start, stop):
        image, band = divmod(job, out.shape[1])
        values, low, high = levels[image], float32(ranges[image, 0]), float32(ranges[image, 1])
        own = weights[image, band * _BAND : (band + 1) * _BAND]
        missed = false_positives = 0.0
        for first in range(0, own.size, _SUMMED):
            some, total = own.ravel()[first : first + _SUMMED], float32(0)
            theirs = values[band * _BAND * width + first :]
            for at in range(len(some)):
                total += (float32(theirs[at]) - low) * some[at]
            false_positives += float(total)
        area, top, bottom, left, right = _extent(own)
        if area:
            top, bottom = top + band * _BAND, bottom + band * _BAND
            line = np.empty(whole(right - left) + WIDTH, float32)
            errors = np.zeros((bottom - top + 2 * RADIUS, len(line)), float32)
            first, last = max(left - RADIUS, 0), min(right + RADIUS, width)
            for y in range(max(top - RADIUS, 0), min(bottom + RADIUS, height)):
                places = sources[image, y, first:last]
                gathered = errors[y - top + RADIUS, first - left + RADIUS :]
                for x in range(len(places)):
                    gathered[x] = high - float32(values[np.uint32(places[x])])
            for y in range(top, bottom):
                missed += _missed(errors, y - top, weights[image, y, left:right], line)
        sums = out[image, band]
        sums[0], sums[1], sums[2] = area, missed, false_positives


@jit
def _combine(sums: ndarray, ranges: ndarray, out: ndarray) -> None:
    for image in range(len(out)):
        area = missed = false_positives = 0.0
        for band in sums[image]:
            area, missed = area + band[0], missed + band[1]
            false_positives += band[2]
        extent = ranges[image, 1] - ranges[image, 0]
        hits = area - missed / extent
        precision, recall = hits / (hits + false_positives / extent + EPS), hits / max(area, 1)
        out[image] = 2 * precision * recall / (precision + recall + EPS)


def surroundings(masks: Tensor) -> tuple[Tensor, Tensor]:
    planes = array(masks).view(uint8)
    images, height, width = shape = planes.shape
    strips = -(-width // WIDTH)
    gaps, filled = np.empty((images, height, strips * WIDTH), float32), np.empty(shape[:2], bool)
    weights, sources = np.empty(shape, float32), np.empty(shape, int32)
    parallel(_along_rows, images * height, planes, gaps, filled, sources)
    parallel(_down_strips, images * strips, planes, gaps, filled, weights, sources)
    return torch.from_numpy(weights), torch.from_numpy(sources)


def weighted_f(levels: Tensor, weights: Tensor, sources: Tensor) -> Tensor:
    images, height, _ = levels.shape
    rows, bands = array(levels).reshape(images, -1), -(-height // _BAND)
    ranges, sums, out = np.empty((images, 2)), np.empty((images, bands, 3)), np.empty(images)
    _ranges(rows, ranges)
    parallel(_sum_errors, images * bands, rows, ranges, weights, sources, sums)
    _combine(sums, ranges, out)
    return torch.from_numpy(out)
