"""Metrics of a map's values at fixations.

A pixel finds its rank among the sorted fixated values in a table, by the leading bits of its
height above the least of them. So maps of any scale or skew cost about one comparison a pixel.
"""

import numpy as np
import torch
from numpy import float32, float64, int32, ndarray, uint32, uint64
from torch import Tensor

from torchsal.kernels.cpu.levels import count_levels
from torchsal.kernels.cpu.runtime import array, exact, inline, jit, parallel
from torchsal.kernels.scoring import BORJI_STEPS, EPS, LEVELS

_BLOCK = 2**17  # pixels a job, so that threads can share one large map
_STRETCH = 1024  # pixels whose keys are made at once
_RUN = 256  # pixels that are passed over at once if none is fixated
_FEW = 1024  # fixations, for which there is room at the first attempt
_COPIES = 4  # of a tally, so that neighbouring pixels do not wait for each other


@inline
def _count(places: ndarray) -> int:
    count = 0
    for at in range(len(places)):
        count += places[at] >= 0
    return count


@jit
def _list_places(counts: ndarray, out: ndarray) -> int:
    """As many as fit. Returns the most that an image has, or -1 if a count is none."""
    most, out[:] = 0, -1
    for image in range(len(counts)):
        row, found = counts[image], 0
        for first in range(0, len(row), _RUN):
            some, filled = row[first : first + _RUN], int32(0)
            for at in range(len(some)):
                filled = int32(filled + (some[at] != 0))
            at = 0
            while filled:
                if some[uint64(at)] != 0:
                    if not 0 < some[at] < 2**31 or some[at] != int(some[at]):
                        return -1
                    out[image, found : found + int(some[at])] = first + at
                    found, filled = found + int(some[at]), int32(filled - 1)
                at += 1
        most = max(most, found)
    return most


@jit
def _gather(rows: ndarray, places: ndarray, out: ndarray) -> None:
    """The fixated values; and the same but once a pixel. Infinities fill the rest."""
    for image in range(len(rows)):
        last, out[image, 0, -1], out[image, 1, -1] = -1, np.inf, np.inf
        for at, place in enumerate(places[image]):
            out[image, 0, at] = rows[image, place] if place >= 0 else np.inf
            out[image, 1, at] = out[image, 0, at] if place != last else np.inf
            last = place


def _thresholds(rows: ndarray, places: ndarray) -> ndarray:
    """`(B, 2, K + 1)`: those, sorted."""
    out = np.empty((len(rows), 2, places.shape[1] + 1))
    _gather(rows, places, out)
    out.sort()
    return out


@exact
def _keys(values: ndarray, settings: tuple[float, int, int, int], out: ndarray) -> None:
    """Whole numbers from 0 that never fall as a value rises."""
    least, base, top, shift = settings
    for at in range(len(values)):
        bits = float32(values[at] - least).view(int32)
        key = uint32(min(max(bits, int32(base)), int32(top)) - base) >> uint32(shift)
        out[at] = key + (values[at] >= least)


@inline
def _index(thresholds: ndarray, most: int) -> tuple[ndarray, tuple[float, int, int, int]]:
    """A table of about `most` entries, and the settings of its `_keys`.

    An entry is twice the number of thresholds under lower keys, plus 1 if its own key has any.
    """
    least, count, second, shift = thresholds[0], len(thresholds), 0, 0
    while second < count - 1 and thresholds[second] == least:
        second += 1
    base = max(int(float32(thresholds[second] - least).view(int32)) - 1, 0)
    top = int(float32(thresholds[-1] - least).view(int32)) + 1
    while (top - base) >> shift > most:
        shift += 1
    keys, table, filled = np.empty(count, uint32), np.empty(((top - base) >> shift) + 3, uint32), 0
    _keys(thresholds, (least, base, top, shift), keys)
    for at in range(count):
        if keys[at] >= filled:
            table[filled : keys[at]], table[keys[at]], filled = 2 * at, 2 * at + 1, keys[at] + 1
    table[filled:] = 2 * count
    return table, (least, base, top, shift)


@jit
def _tally(
    start: int, stop: int, rows: ndarray, repeats: ndarray | None, sorted_: ndarray, out: ndarray
) -> None:
    """How many of a block's values lie just below each threshold, and how many on it, in turn."""
    keys, unsure = np.empty(_STRETCH, uint32), np.empty(_STRETCH, uint32)
    size = -(-rows.shape[1] // out.shape[1])
    for job in range(start, stop):
        image, block = divmod(job, out.shape[1])
        thresholds, tally, count = sorted_[image, 0], out[image, block], 0
        while thresholds[count] < np.inf:
            count += 1
        if not count:
            continue
        end = min((block + 1) * size, rows.shape[1])
        table, settings = _index(thresholds[:count], 16 + (end - block * size) // 16)
        copies = np.zeros((len(tally), _COPIES), np.int64)
        for first in range(block * size, end, _STRETCH):
            values, left = rows[image, first : min(first + _STRETCH, end)], uint64(0)
            _keys(values, settings, keys)
            for at in range(len(values)):
                entry = table[keys[at]]
                copies[entry, at & (_COPIES - 1)] += 1 if repeats is None else repeats[first + at]
                unsure[left] = at
                left += uint64(entry & 1)
            for pixel in unsure[:left]:
                value, low = values[pixel], uint64(table[keys[pixel]] >> 1)
                low += uint64(thresholds[low] < value)
                if thresholds[low] < value:  # among several that share the key
                    high = uint64(table[keys[pixel] + 1] >> 1)
                    while low < high:
                        middle = (low + high) >> uint64(1)
                        is_above = thresholds[middle] < value
                        low, high = (middle + uint64(1), high) if is_above else (low, middle)
                rank = low + low + uint64(thresholds[low] == value)
                tally[rank] += 1 if repeats is None else repeats[first + pixel]
        for at in range(0, len(tally), 2):
            tally[at] += copies[at, 0] + copies[at, 1] + copies[at, 2] + copies[at, 3]


def _tallies(rows: ndarray, repeats: ndarray | None, thresholds: ndarray) -> ndarray:
    # Each block has a tally of its own, which must stay small beside it.
    blocks = max(-(-rows.shape[1] // max(_BLOCK, 16 * thresholds.shape[2])), 1)
    out = np.zeros((len(rows), blocks, 2 * thresholds.shape[2]), np.int64)
    parallel(_tally, len(rows) * blocks, rows, repeats, thresholds, out)
    return out.sum(1) if blocks > 1 else out[:, 0]


@jit
def _areas(tallies: ndarray, sorted_: ndarray, places: ndarray, out: ndarray) -> None:
    """The plain AUC, Judd's and the shuffled one, if the tallies are of that one's negatives."""
    for image in range(len(out)):
        tally, thresholds, distinct = tallies[image], sorted_[image, 0], sorted_[image, 1]
        count, total, fixated = _count(places[image]), 0, 0
        for at in range(len(tally)):
            total += tally[at]
        while distinct[fixated] < np.inf:
            fixated += 1
        below = fixated_below = 0
        wins = area = rejected = missed = score = 0.0
        for at in range(count):
            below += tally[2 * at]
            if at == 0 or thresholds[at] > thresholds[at - 1]:
                while distinct[fixated_below] < thresholds[at]:
                    fixated_below += 1
                x, y = (below - fixated_below) / (total - fixated), at / count
                area += (x - rejected) * (1 - (y + missed) / 2)
                rejected, missed, score = x, y, below + tally[2 * at + 1] / 2
            wins += score
            below += tally[2 * at + 1]
        judd = area + (1 - rejected) * (1 - missed) / 2 if count else np.nan
        out[image, 0], out[image, 1], out[image, 2] = wins / count / total, judd, np.nan
        if total > count:
            out[image, 2] = (wins / count - count / 2) / (total - count)


@exact
def _count_steps(values: ndarray, places: ndarray, stretch: ndarray, out: ndarray) -> int:
    count = _count(places)
    steps = np.empty(count, uint32)
    for at in range(count):  # On its own, so that many pixels are fetched at once.
        steps[at] = int32((values[uint64(places[at])] + stretch[0]) / stretch[1] * BORJI_STEPS)
    for at in range(count):
        out[steps[at]] += 1
    return count


@jit
def _borji(rows: ndarray, places: ndarray, drawn: ndarray, stretch: ndarray, out: ndarray) -> None:
    for image in range(len(rows)):
        steps, wins, below = np.zeros((2, BORJI_STEPS + 1), np.int64), 0.0, 0
        positives = _count_steps(rows[image], places[image], stretch[image], steps[0])
        negatives = _count_steps(rows[image], drawn[image], stretch[image], steps[1])
        for step in range(BORJI_STEPS + 1):
            wins += steps[0, step] * (below + steps[1, step] / 2)
            below += steps[1, step]
        out[image] = wins / positives / negatives


@exact
def _round(values: ndarray, shift: float, divisor: float, out: ndarray) -> None:
    for at in range(len(values)):
        out[at] = int32(np.rint((values[at] + shift) / divisor * 255))


@jit
def _levels(start: int, stop: int, rows: ndarray, stretch: ndarray, out: ndarray) -> None:
    for job in range(start, stop):
        image, block = divmod(job, -(-rows.shape[1] // _BLOCK))
        part = slice(block * _BLOCK, (block + 1) * _BLOCK)
        _round(rows[image, part], stretch[image, 0], stretch[image, 1], out[image, part])


@jit
def _with_fixations(levels: ndarray, places: ndarray, counts: ndarray, out: ndarray) -> None:
    for image in range(len(out)):
        count = _count(places[image])
        for level in range(LEVELS):
            out[image, 0, level] = 0 if count else np.nan
            out[image, 1, level] = counts[image, 0, level] if count else np.nan
        for at in range(count):
            out[image, 0, levels[image, places[image, at]]] += 1


@jit
def _mean(rows: ndarray, places: ndarray, scaling: ndarray, as_gain: bool, out: ndarray) -> None:
    for image in range(len(rows)):
        count, total = _count(places[image]), 0.0
        shift, divisor = scaling[image, 0], scaling[image, 1]
        for at in range(count):
            value = (float64(rows[image, places[image, at]]) + shift) / divisor
            total += np.log2((value + EPS) * rows.shape[1]) if as_gain else value
        out[image] = total / count


@exact
def _place(points: ndarray, sizes: ndarray, at: int, height: int, width: int) -> uint64:
    row, column = points[at, 0] * (height / sizes[at, 0]), points[at, 1] * (width / sizes[at, 1])
    return uint64(int(row) * width + int(column))


@jit
def _rescale(
    points: ndarray, sizes: ndarray, height: int, width: int, places: ndarray, repeats: ndarray
) -> None:
    for at in range(len(points)):
        if len(points) < height * width:
            places[at], repeats[at] = _place(points, sizes, at, height, width), 1
        else:
            repeats[_place(points, sizes, at, height, width)] += 1


def rescaled_places(
    points: Tensor, sizes: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    places = np.arange(min(len(points), height * width), dtype=np.int64)
    _rescale(array(points), array(sizes), height, width, places, repeats := np.zeros_like(places))
    return torch.from_numpy(places), torch.from_numpy(repeats)


def fixated_places(counts: Tensor) -> Tensor:
    values = array(counts)
    values = values.view(np.uint8) if values.dtype == bool else values
    out = np.empty((len(values), min(values.shape[1], _FEW)), np.int64)
    if (most := _list_places(values, out)) < 0:
        return NotImplemented
    if most > out.shape[1]:
        _list_places(values, out := np.empty((len(values), most), np.int64))
    return torch.from_numpy(out[:, : max(most, 1)].copy())


def fixated_mean(rows: Tensor, places: Tensor, scaling: Tensor, as_gain: bool) -> Tensor:
    out = np.empty(rows.shape[0])
    _mean(array(rows), array(places), array(scaling), as_gain, out)
    return torch.from_numpy(out)


def pixel_aucs(rows: Tensor, places: Tensor) -> Tensor:
    values, fixated = array(rows), array(places)
    thresholds, out = _thresholds(values, fixated), np.empty((len(values), 3))
    _areas(_tallies(values, None, thresholds), thresholds, fixated, out)
    return torch.from_numpy(out[:, :2])


def shuffled_auc(rows: Tensor, places: Tensor, pool: Tensor, repeats: Tensor) -> Tensor:
    values, fixated = array(rows), array(places)
    thresholds, out = _thresholds(values, fixated), np.empty((len(values), 3))
    tallies = _tallies(values.take(array(pool), 1), array(repeats), thresholds)
    _areas(tallies, thresholds, fixated, out)
    return torch.from_numpy(out[:, 2])


def borji_auc(rows: Tensor, places: Tensor, drawn: Tensor, stretch: Tensor) -> Tensor:
    out = np.empty(rows.shape[0])
    _borji(array(rows), array(places), array(drawn), array(stretch), out)
    return torch.from_numpy(out)


def level_counts(rows: Tensor, places: Tensor, stretch: Tensor) -> Tensor:
    images, pixels = rows.shape
    levels, out = np.empty((images, pixels), np.uint8), np.empty((images, 2, LEVELS), float32)
    parallel(_levels, images * -(-pixels // _BLOCK), rows, stretch, levels)
    counts = count_levels(torch.from_numpy(levels[:, None]), None, 1)
    _with_fixations(levels, array(places), counts.numpy(), out)
    return torch.from_numpy(out)
