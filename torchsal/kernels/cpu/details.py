"""Wavelet details by filter bank, and their Gaussian from rows that stay in the cache."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import in_turns, inline, jit
from torchsal.kernels.tolerances import RIDGE

Taps = tuple[float, ...]


@jit
def _halve(rows: ndarray, taps: Taps) -> ndarray:
    """One step of analysis down the columns, with mirrored ends. The result is transposed."""
    height, width = rows.shape
    out, row = np.empty((width, (height + len(taps) - 1) // 2)), np.empty(width)
    for i in range(out.shape[1]):
        row[:] = 0
        for lag in range(len(taps)):
            place = (2 * i + 1 - lag) % (2 * height)
            source, tap = rows[min(place, 2 * height - 1 - place)], taps[lag]
            for x in range(width):
                row[x] += tap * source[x]
        for x in range(width):
            out[x, i] = row[x]
    return out


@inline
def _doubled_row(rows: ndarray, taps: Taps, y: int, out: ndarray) -> None:
    for x in range(len(out)):
        total = 0.0
        for k in range(len(taps) // 2):
            total += taps[2 * k + 1 - y % 2] * rows[y // 2 + k, x]
        out[x] = total


@jit
def _double(rows: ndarray, taps: Taps, heights: ndarray) -> ndarray:
    """Steps of synthesis down the columns, to each of these heights from the last to the first."""
    for height in heights[::-1]:
        out = np.empty((height, rows.shape[1]))
        for y in range(height):
            _doubled_row(rows, taps, y, out[y])
        rows = out
    return rows


@jit
def _approximations(planes: ndarray, taps: Taps, levels: int) -> ndarray:
    """What each level and channel reconstructs, but for the last step down the columns."""
    channels, height, width = planes.shape
    heights, widths = np.full(levels + 1, height), np.full(levels + 1, width)
    out = np.empty((levels, channels, (height + len(taps) - 1) // 2, width))
    for channel in range(channels):
        coarse = planes[channel].astype(np.float64)
        for level in range(levels):
            coarse = _halve(_halve(coarse, taps), taps)
            heights[level + 1], widths[level + 1] = coarse.shape
            wide = _double(coarse.T.copy(), taps, widths[: level + 1]).T.copy()
            source = _double(wide, taps, heights[1 : level + 1]).ravel()
            target = out[level, channel].ravel()
            for i in range(len(source)):
                target[i] = source[i]
    return out


@jit
def _features(planes: ndarray, halves: ndarray, taps: Taps, y: int, out: ndarray) -> None:
    """Those of one row: a constant 1, which gathers the means, and then each square."""
    out[0] = 1
    for level in range(len(halves)):
        for channel in range(len(planes)):
            row, source = out[1 + level * len(planes) + channel], planes[channel, y]
            _doubled_row(halves[level, channel], taps, y, row)
            for x in range(len(row)):
                row[x] = (source[x] - row[x]) ** 2


@jit
def _moments(planes: ndarray, halves: ndarray, taps: Taps, greatest: ndarray, out: ndarray) -> None:
    """At least the lower triangle of the features' products, summed over the pixels."""
    rows, width = np.zeros((len(out), planes.shape[2])), planes.shape[2]
    for y in range(planes.shape[1]):
        _features(planes, halves, taps, y, rows)
        for i in range(0, len(rows), 2):
            for j in range(0, i + 2, 4):
                a = b = c = d = e = f = g = h = 0.0
                for x in range(width):
                    p, q = rows[i, x], rows[i + 1, x]
                    r, s, t, u = rows[j, x], rows[j + 1, x], rows[j + 2, x], rows[j + 3, x]
                    a, b, c, d = a + p * r, b + p * s, c + p * t, d + p * u
                    e, f, g, h = e + q * r, f + q * s, g + q * t, h + q * u
                for k, total in enumerate((a, b, c, d, e, f, g, h)):
                    out[i + k // 4, j + k % 4] += total
        for first in range(1, 1 + len(halves) * len(planes), len(planes)):
            peak = rows[first]
            for other in rows[first + 1 : first + len(planes)]:
                for x in range(width):
                    peak[x] = other[x] if other[x] > peak[x] else peak[x]
            for x in range(width):
                greatest[y, x] += peak[x]


@jit
def _distances(planes: ndarray, halves: ndarray, taps: Taps, whiten: ndarray, out: ndarray) -> None:
    """Add half the squared length of each pixel's features, times a lower triangular matrix."""
    rows, width = np.zeros((whiten.shape[1], planes.shape[2])), planes.shape[2]
    part, total = np.zeros(width), np.empty(width)
    for y in range(planes.shape[1]):
        _features(planes, halves, taps, y, rows)
        total[:] = 0
        for i in range(1, len(whiten)):
            for j in range(0, i + 1, 4):
                a, b, c, d = whiten[i, j], whiten[i, j + 1], whiten[i, j + 2], whiten[i, j + 3]
                p, q, r, s = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
                for x in range(width):
                    part[x] += a * p[x] + b * q[x] + c * r[x] + d * s[x]
            for x in range(width):
                total[x], part[x] = total[x] + part[x] * part[x], 0
        for x in range(width):
            out[y, x] += total[x] / 2


def detail_rarity(planes: Tensor, taps: Taps, levels: int) -> tuple[Tensor, Tensor]:
    batch, channels, height, width = planes.shape
    depth = 1 + levels * channels
    padded = -(-depth // 4) * 4
    ridge = np.diag([0, *[RIDGE] * (depth - 1)])

    def work(start: int, stop: int, images: ndarray, greatest: ndarray, rarity: ndarray) -> None:
        for image in range(start, stop):
            rows = images[image], _approximations(images[image], taps, levels), taps
            moments, whiten = np.zeros((padded, padded)), np.zeros((depth, padded))
            _moments(*rows, greatest[image, 0], moments)
            # Eliminating the constant first leaves the covariance.
            root = np.linalg.cholesky(moments[:depth, :depth] / max(height * width - 1, 1) + ridge)
            whiten[:, :depth] = np.tril(np.linalg.inv(root))
            rarity[image] = np.log(root.diagonal()[1:] * np.sqrt(2 * np.pi)).sum()
            _distances(*rows, whiten, rarity[image, 0])

    greatest, rarity = planes.new_zeros(2, batch, 1, height, width)
    in_turns(work, batch, 1, planes, greatest, rarity)
    return greatest, rarity
