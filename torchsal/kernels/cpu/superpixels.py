"""Soft superpixels. The inner loops run over the cells, for the same pixel of each.

Cells lie in a flat *list* with a gap after each row, so that every neighbour is a fixed step away.
A pixel's lists hold 1 (0 in a gap), its place down and across in cells, and then its planes. A
thread takes a band of rows of cells, and reads one more on each side to complete its sums.
"""

import numpy as np
from numpy import float32, ndarray, uint64
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from torchsal.kernels.cpu.elementary import one_minus_exp2
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.superpixels import FALLOFFS, FAR, HOME_SHARE, by_sums

Span = tuple[int, int]

_LARGEST_GRID, _MARGIN, _LENGTH = 24, 32, 688
_BY_PLACE, _BY_COLOR = (float32(np.log2(np.e) * FALLOFFS[axis]) for axis in (0, 2))
_HOME, _REST = float32(HOME_SHARE), float32(1 - HOME_SHARE)


@inline
def _lists(count: int) -> ndarray:
    return np.zeros((count, _LENGTH), float32)


@inline
def _fixed(lists: ndarray) -> ndarray:
    """A constant stride proves that lists do not overlap, so that a loop over many vectorises."""
    return as_strided(lists, lists.shape, (4 * _LENGTH, 4))


@inline
def _at(row: int, column: int, grid: int) -> uint64:
    return uint64(_MARGIN + row * (grid + 1) + column)


@inline
def _beside(at: uint64, k: int, grid: int) -> uint64:
    return at + uint64((k // 3 - 1) * (grid + 1)) + uint64(k % 3 - 1)


@inline
def _band(image: int, start: int, stop: int, grid: int, more: int) -> tuple[Span, Span]:
    """This image's rows among the jobs, with `more` on each side; and their places in a list."""
    top, bottom = max(start - image * grid - more, 0), min(stop - image * grid + more, grid)
    first, last = _at(top, 0, grid), _at(bottom, 0, grid) + uint64(15)
    return (top, bottom), (first & ~uint64(15), last & ~uint64(15))


@inline
def _clear(lists: ndarray, lanes: Span) -> None:
    for channel in range(len(lists)):
        for at in range(*lanes):
            lists[channel, at] = 0


@inline
def _read(planes: ndarray, y: int, x: int, grid: int, rows: Span, lists: ndarray, to: int) -> None:
    """Pixel (y, x) of each cell of (C, S, S) planes, into the lists from `to` on."""
    cell = uint64(planes.shape[2] // grid)
    for channel in range(len(planes)):
        for row in range(*rows):
            line, at = uint64(row) * cell + uint64(y), _at(row, 0, grid)
            for column in range(uint64(grid)):
                lists[to + channel, at + column] = planes[channel, line, column * cell + uint64(x)]


@inline
def _write(lists: ndarray, y: int, x: int, grid: int, rows: Span, planes: ndarray) -> None:
    """The reverse of `_read`."""
    cell = uint64(planes.shape[2] // grid)
    for channel in range(len(planes)):
        for row in range(*rows):
            line, at = uint64(row) * cell + uint64(y), _at(row, 0, grid)
            for column in range(uint64(grid)):
                planes[channel, line, column * cell + uint64(x)] = lists[channel, at + column]


@inline
def _middles(grid: int) -> ndarray:
    """The first three lists of the middles of the cells."""
    middles = _lists(3)
    for row in range(grid):
        for column in range(grid):
            at = _at(row, column, grid)
            middles[0, at], middles[1, at], middles[2, at] = 1, row, column
    return middles


@inline
def _read_centers(centers: ndarray, middles: ndarray, lists: ndarray) -> None:
    """Into lists like a pixel's, but for the first."""
    grid = centers.shape[2]
    _read(centers, 0, 0, grid, (0, grid), lists, 1)
    for at in range(_LENGTH):
        lists[1, at] = lists[1, at] + middles[1, at] if middles[0, at] else float32(FAR)
        lists[2, at] += middles[2, at]


@inline
def _place(middles: ndarray, y: int, x: int, cell: int, lanes: Span, pixels: ndarray) -> None:
    """The first three lists of pixel (y, x) of each cell."""
    down, across = float32((y + 0.5) / cell - 0.5), float32((x + 0.5) / cell - 0.5)
    for at in range(*lanes):
        pixels[0, at] = one = middles[0, at]
        pixels[1, at], pixels[2, at] = middles[1, at] + one * down, middles[2, at] + one * across


@inline
def _share_out(pixels: ndarray, centers: ndarray, grid: int, lanes: Span, shares: ndarray) -> None:
    """Fill the nine lists of `shares`."""
    pixels, centers, shares = _fixed(pixels), _fixed(centers), _fixed(shares)
    for k in range(9):
        for at in range(*lanes):
            other = _beside(at, k, grid)
            y, x = pixels[1, at] - centers[1, other], pixels[2, at] - centers[2, other]
            light = pixels[3, at] - centers[3, other]
            a, b = pixels[4, at] - centers[4, other], pixels[5, at] - centers[5, other]
            shares[k, at] = _BY_PLACE * (y * y + x * x) + _BY_COLOR * (light**2 + a * a + b * b)
    for at in range(*lanes):
        least, total = shares[0, at], float32(0)
        for k in range(1, 9):
            least = shares[k, at] if shares[k, at] < least else least
        for k in range(9):
            shares[k, at] = float32(1) - one_minus_exp2(shares[k, at] - least)
            total += shares[k, at]
        for k in range(9):
            shares[k, at] *= _REST / total
        shares[4, at] += _HOME


@inline
def _collect(
    shares: ndarray, pixels: ndarray, channel: int, grid: int, lanes: Span, totals: ndarray
) -> None:
    """Add to each superpixel its shares of one list of the pixels around."""
    pixels, totals, shares = _fixed(pixels), _fixed(totals), _fixed(shares)
    for at in range(*lanes):
        total = float32(0)
        for k in range(9):
            other = _beside(at, 8 - k, grid)
            total += shares[k, other] * pixels[channel, other]
        totals[channel, at] += total


@inline
def _spread(shares: ndarray, values: ndarray, channel: int, at: uint64, grid: int) -> float32:
    """One list of the superpixels around a pixel, weighed by its shares."""
    total = float32(0)
    for k in range(9):
        total += shares[k, at] * values[channel, _beside(at, k, grid)]
    return total


@inline
def _pull(
    pixels: ndarray,
    worth: ndarray,
    first: int,
    shares: ndarray,
    grid: int,
    lanes: Span,
    pulls: ndarray,
) -> None:
    """The gradient by the nine logits, if a share is worth the lists' product from `first` on."""
    worth, shares, pulls = _fixed(worth), _fixed(shares), _fixed(pulls)
    _clear(pulls, lanes)
    for channel in range(first, len(pixels)):
        for at in range(*lanes):
            for k in range(9):
                pulls[k, at] += pixels[channel, at] * worth[channel, _beside(at, k, grid)]
    for at in range(*lanes):
        # Measured from the home cell's, so that equal neighbours pull not at all.
        home, mean = pulls[4, at], float32(0)
        for k in range(9):
            mean += shares[k, at] * (pulls[k, at] - home)
        for k in range(9):
            share = shares[k, at] - (_HOME if k == 4 else float32(0))
            pulls[k, at] = share * (pulls[k, at] - home - mean / _REST)


@jit
def _pool(
    start: int, stop: int, planes: ndarray, centers: ndarray, out: ndarray, areas: ndarray
) -> None:
    depth, grid = 3 + planes.shape[1], centers.shape[3]
    cell, middles = planes.shape[3] // grid, _middles(grid)
    pixels, totals, around, shares = _lists(depth), _lists(depth), _lists(6), _lists(9)
    for image in range(start // grid, (stop - 1) // grid + 1):
        rows, lanes = _band(image, start, stop, grid, 1)
        own, own_lanes = _band(image, start, stop, grid, 0)
        _read_centers(centers[image, :5], middles, around)
        for pixel in range(cell * cell):
            y, x = divmod(pixel, cell)
            _place(middles, y, x, cell, lanes, pixels)
            _read(planes[image], y, x, grid, rows, pixels, 3)
            _share_out(pixels, around, grid, lanes, shares)
            for channel in range(depth):
                _collect(shares, pixels, channel, grid, own_lanes, totals)
        for row in range(*own):
            for channel in range(1, depth):
                for column in range(uint64(grid)):
                    at = _at(row, 0, grid) + column
                    middle = middles[channel, at] if channel < 3 else float32(0)
                    mean = totals[channel, at] / totals[0, at]
                    out[image, channel - 1, row, column] = mean - middle
            for column in range(uint64(grid)):
                areas[image, 0, row, column] = totals[0, _at(row, 0, grid) + column] / cell**2
        _clear(totals, own_lanes)


@jit
def _paint(
    start: int, stop: int, planes: ndarray, centers: ndarray, values: ndarray, out: ndarray
) -> None:
    grid = centers.shape[3]
    cell, middles = planes.shape[3] // grid, _middles(grid)
    pixels, around, shares, paints, painted = _lists(6), _lists(6), _lists(9), _lists(1), _lists(1)
    for image in range(start // grid, (stop - 1) // grid + 1):
        rows, lanes = _band(image, start, stop, grid, 0)
        _read_centers(centers[image, :5], middles, around)
        _read(values[image], 0, 0, grid, (0, grid), paints, 0)
        for pixel in range(cell * cell):
            y, x = divmod(pixel, cell)
            _place(middles, y, x, cell, lanes, pixels)
            _read(planes[image], y, x, grid, rows, pixels, 3)
            _share_out(pixels, around, grid, lanes, shares)
            for at in range(*lanes):
                painted[0, at] = _spread(shares, paints, 0, at, grid)
            _write(painted, y, x, grid, rows, out[image])


@jit
def _reverse(
    start: int,
    stop: int,
    planes: ndarray,
    centers: ndarray,
    weights: ndarray,
    values: ndarray,
    to_planes: ndarray,
    to_centers: ndarray,
    to_values: ndarray,
) -> None:
    """The gradients of the sum of share × (a pixel's lists · a superpixel's `values`).

    `weights` follow the planes among those lists. If there are any, they alone have `values`.
    """
    channels, grid = planes.shape[1], centers.shape[3]
    depth, cell, middles = 3 + channels + weights.shape[1], planes.shape[3] // grid, _middles(grid)
    first = depth - values.shape[1]
    pixels, worth, around, shares = _lists(depth), _lists(depth), _lists(6), _lists(9)
    pulls, totals, slopes = _lists(9), _lists(depth), _lists(channels)
    for image in range(start // grid, (stop - 1) // grid + 1):
        rows, lanes = _band(image, start, stop, grid, 1)
        own, own_lanes = _band(image, start, stop, grid, 0)
        _read_centers(centers[image, :5], middles, around)
        _read(values[image], 0, 0, grid, (0, grid), worth, first)
        for pixel in range(cell * cell):
            y, x = divmod(pixel, cell)
            _place(middles, y, x, cell, lanes, pixels)
            _read(planes[image], y, x, grid, rows, pixels, 3)
            _read(weights[image], y, x, grid, rows, pixels, 3 + channels)
            _share_out(pixels, around, grid, lanes, shares)
            _pull(pixels, worth, first, shares, grid, lanes, pulls)
            for channel in range(6):
                _collect(pulls, pixels, channel, grid, own_lanes, totals)
            for channel in range(3 + channels, depth):
                _collect(shares, pixels, channel, grid, own_lanes, totals)
            _clear(slopes, own_lanes)
            for channel in range(max(first, 3), 3 + channels):
                for at in range(*own_lanes):
                    slopes[channel - 3, at] = _spread(shares, worth, channel, at, grid)
            for channel in range(3, 6):
                for at in range(*own_lanes):
                    pull = _spread(pulls, around, channel, at, grid)
                    slopes[channel - 3, at] += float32(2 * FALLOFFS[2]) * pull
            _write(slopes, y, x, grid, own, to_planes[image])
        for channel in range(1, 6):
            for at in range(*own_lanes):
                pull = totals[channel, at] - around[channel, at] * totals[0, at]
                totals[channel, at] = float32(2 * FALLOFFS[channel - 1]) * pull
        _write(totals[1:], 0, 0, grid, own, to_centers[image, :5])
        _write(totals[3 + channels :], 0, 0, grid, own, to_values[image])
        _clear(totals, own_lanes)


def pool(planes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    (count, channels, _, _), grid = planes.shape, centers.shape[-1]
    if grid > _LARGEST_GRID:
        return NotImplemented
    out, areas = (planes.new_empty(count, depth, grid, grid) for depth in (2 + channels, 1))
    parallel(_pool, count * grid, planes, centers, out, areas)
    return out, areas


def paint(planes: Tensor, centers: Tensor, values: Tensor) -> Tensor:
    if centers.shape[-1] > _LARGEST_GRID:
        return NotImplemented
    out = planes.new_empty(len(planes), 1, *planes.shape[-2:])
    parallel(_paint, len(planes) * centers.shape[-1], planes, centers, values, out)
    return out


def pool_backward(*given: Tensor) -> tuple[Tensor, ...]:
    *results, planes, centers = given
    if centers.shape[-1] > _LARGEST_GRID:
        return NotImplemented
    return _gradients(planes, centers, planes[:, :0], by_sums(planes.shape[-1], *results))[:2]


def paint_backward(
    grad: Tensor, planes: Tensor, centers: Tensor, values: Tensor
) -> tuple[Tensor, ...]:
    if centers.shape[-1] > _LARGEST_GRID:
        return NotImplemented
    return _gradients(planes, centers, grad, values)


def _gradients(
    planes: Tensor, centers: Tensor, weights: Tensor, values: Tensor
) -> tuple[Tensor, ...]:
    count, _, _, grid = centers.shape
    out = (
        planes.new_empty(planes.shape),
        centers.new_zeros(centers.shape),
        values.new_empty(count, weights.shape[1], grid, grid),
    )
    parallel(_reverse, count * grid, planes, centers, weights, values, *out)
    return out
