"""Maps as 256 levels, and tallies of those.

Neighbouring pixels often add to the same counter, and would wait for each other. So a tally is
kept in several copies, which the pixels take in turn.
"""

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint8, uint64
from torch import Tensor

from torchsal.kernels.cpu.maps import extremes
from torchsal.kernels.cpu.runtime import array, exact, inline, jit, parallel
from torchsal.kernels.scoring import LEVELS, MIDDLE, ON_A_LEVEL, VOIDS

_BLOCK = 2**17  # pixels a job, so that threads can share one large plane
_RUN = 64  # pixels that are counted at once if they are all alike
_COPIES = 4


@exact
def _are_levels(values: ndarray) -> bool:
    for value in values:
        shifted = float32(255) * value + float32(0.5)
        if not abs(shifted - np.floor(shifted) - float32(0.5)) < float32(ON_A_LEVEL):
            return False
    return True


@jit
def _to_lines(maps: ndarray, ranges: ndarray) -> None:
    """Turn each least and greatest value into the offset and the divisor."""
    for image in range(len(maps)):
        low, high = ranges[image, 0], ranges[image, 1]
        may_fit = low >= 0 and high <= 1 and 0.5 < float32(255) * (high - low) < 255
        if high == low or (may_fit and _are_levels(maps[image])):
            ranges[image, 0], ranges[image, 1] = low - min(max(low, 0), 1), 1
        else:
            ranges[image, 1] = high - low


@exact
def _round(values: ndarray, offset: float32, divisor: float32, out: ndarray) -> None:
    for at in range(len(values)):
        out[at] = int32(np.rint((values[at] - offset) / divisor * float32(255)))


@jit
def _quantize(start: int, stop: int, maps: ndarray, lines: ndarray, out: ndarray) -> None:
    for job in range(start, stop):
        image, block = divmod(job, -(-maps.shape[1] // _BLOCK))
        part = slice(block * _BLOCK, (block + 1) * _BLOCK)
        _round(maps[image, part], lines[image, 0], lines[image, 1], out[image, part])


@inline
def _bin(levels: ndarray, groups: ndarray | None, at: uint64) -> uint64:
    return uint64(levels[at]) if groups is None else uint64(LEVELS * groups[at] + levels[at])


@inline
def _differs(values: ndarray | None, first: uint64) -> uint8:
    differences = uint8(0)
    if values is not None:
        for step in range(uint64(_RUN)):
            differences = uint8(differences | (values[first + step] ^ values[first]))
    return differences


@jit
def _count(start: int, stop: int, levels: ndarray, groups: ndarray | None, out: ndarray) -> None:
    images, blocks, bins = out.shape
    pixels = len(levels) // images
    # Padded, or the copies of a counter would seem to the processor to be at one address.
    copies = np.empty((_COPIES, bins + 16), np.uint32)
    for job in range(start, stop):
        image, block = divmod(job, blocks)
        first = image * pixels + block * _BLOCK
        last = min(first + _BLOCK, (image + 1) * pixels)
        copies[:] = 0
        for run in range(first, last - _RUN + 1, _RUN):
            if _differs(levels, uint64(run)) | _differs(groups, uint64(run)):
                for at in range(_RUN // _COPIES):
                    for copy in range(_COPIES):
                        copies[copy, _bin(levels, groups, uint64(run + _COPIES * at + copy))] += 1
            else:
                copies[0, _bin(levels, groups, uint64(run))] += _RUN
        for at in range(last - (last - first) % _RUN, last):
            copies[0, _bin(levels, groups, uint64(at))] += 1
        for at in range(bins):
            out[image, block, at] = copies[0, at] + copies[1, at] + copies[2, at] + copies[3, at]


@jit
def _add_up(start: int, stop: int, levels: ndarray, regions: ndarray, out: ndarray) -> None:
    for image in range(start, stop):
        values, labels = levels[image], regions[image]
        copies = np.zeros((out.shape[1], _COPIES), np.int64)
        for first in range(len(values) // _COPIES):
            for copy in range(_COPIES):
                pixel = uint64(_COPIES * first + copy)
                copies[uint64(labels[pixel]), copy] += values[pixel]
        for at in range(len(values) - len(values) % _COPIES, len(values)):
            copies[labels[at], 0] += values[at]
        for at in range(len(copies)):
            out[image, at] = copies[at, 0] + copies[at, 1] + copies[at, 2] + copies[at, 3]


@jit
def _grade(values: ndarray, out: ndarray) -> None:
    for at in range(len(values)):
        level = int32(np.rint(float32(255) * min(max(values[at], float32(0)), float32(1))))
        out[at] = max(level, int32(MIDDLE + 1 if values[at] > float32(0.5) else 0))


@inline
def _kind(level: uint8) -> uint8:
    return uint8(3 if (level == VOIDS[0]) | (level == VOIDS[1]) else level > 0)


@jit
def _touch(mask: ndarray, step: int, inner: ndarray, sides: ndarray) -> None:
    """Compare each pixel with the one `step` after it."""
    after, theirs = mask[step:], inner[step:]
    bare = lined = outside = int32(0)
    for at in range(len(after)):
        pair = uint8(_kind(mask[at]) + _kind(after[at]))
        bare, lined = int32(bare + (pair == 1)), int32(lined + (pair == 4))
        outside = int32(outside + (pair == 3))
        inner[at] &= mask[at] == after[at]
    for at in range(len(after)):
        theirs[at] &= mask[at] == after[at]
    sides[0], sides[1], sides[2] = sides[0] + bare, sides[1] + lined, sides[2] + outside


@jit
def _tally(masks: ndarray, width: int, out: ndarray) -> None:
    for image in range(len(masks)):
        mask, tallies, black, white = masks[image], out[image], int32(0), int32(0)
        for at in range(len(mask)):
            black, white = int32(black + (mask[at] == 0)), int32(white + (mask[at] == 255))
        if black + white == len(mask):
            for row in range(2):
                tallies[row, 0], tallies[row, -1] = black, white
            continue
        inner = np.ones(len(mask), uint8)
        _touch(mask, width, inner, tallies[2])
        for first in range(0, len(mask), width):
            _touch(mask[first : first + width], 1, inner[first : first + width], tallies[2])
        counts = np.empty((1, -(-len(mask) // _BLOCK), 2 * LEVELS), np.int64)
        _count(np.int64(0), counts.shape[1], mask, inner, counts)
        for block in counts[0]:
            for level in range(LEVELS):
                tallies[0, level] += block[level] + block[LEVELS + level]
                tallies[1, level] += block[LEVELS + level]


def graded_levels(masks: Tensor) -> Tensor:
    out = np.empty(masks.shape, uint8)
    _grade(array(masks).ravel(), out.ravel())
    return torch.from_numpy(out)


def tally_masks(masks: Tensor) -> Tensor:
    images, _, width = masks.shape
    out = np.zeros((images, 3, LEVELS), np.int64)
    _tally(array(masks).reshape(images, -1), width, out)
    return torch.from_numpy(out)


def quantize(maps: Tensor) -> Tensor:
    rows = array(maps).reshape(-1, maps.shape[-2] * maps.shape[-1])
    lines, out = extremes(maps).numpy().reshape(-1, 2), np.empty(rows.shape, uint8)
    _to_lines(rows, lines)
    parallel(_quantize, len(rows) * -(-rows.shape[1] // _BLOCK), rows, lines, out)
    return torch.from_numpy(out.reshape(maps.shape))


def count_levels(levels: Tensor, groups: Tensor | None, count: int) -> Tensor:
    images, height, width = levels.shape
    blocks = -(-height * width // _BLOCK)
    out = np.empty((images, blocks, count * LEVELS), np.int64)
    flat_groups = None if groups is None else array(groups).ravel()
    parallel(_count, images * blocks, array(levels).ravel(), flat_groups, out)
    return torch.from_numpy((out.sum(1) if blocks > 1 else out).reshape(images, count, LEVELS))


def region_totals(levels: Tensor, regions: Tensor, count: int) -> Tensor:
    out = np.empty((len(levels), count), np.int64)
    parallel(_add_up, len(out), *(array(x).reshape(len(out), -1) for x in (levels, regions)), out)
    return torch.from_numpy(out)
