"""Graphs over a few hundred points, an image to a thread."""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.elementary import one_minus_exp2
from torchsal.kernels.cpu.runtime import jit, parallel

_LOG2_E = float32(np.log2(np.e))
_MOST_DIMENSIONS = 32  # beyond this, a matrix product is faster


@jit
def _likeness(start: int, stop: int, points: ndarray, out: ndarray) -> None:
    _, dimensions, count = points.shape
    distances = np.empty(count, float32)
    for image in range(start, stop):
        for row in range(count):
            distances.fill(0)
            for dimension in range(dimensions):
                own = points[image, dimension, row]
                for at in range(count):
                    step = points[image, dimension, at] - own
                    distances[at] += step * step
            for at in range(count):
                out[image, row, at] = float32(1) - one_minus_exp2(distances[at] * _LOG2_E)


@jit
def _weighted_sums(
    start: int, stop: int, matrices: ndarray, vectors: ndarray, out: ndarray
) -> None:
    # Four vectors at a time read each row once.
    count, last = out.shape[2], out.shape[1] - 1
    for image in range(start, stop):
        for a in range(0, last + 1, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for row in range(count):
                ta = tb = tc = td = float32(0)
                for at in range(count):
                    entry = matrices[image, row, at]
                    ta += entry * vectors[image, a, at]
                    tb += entry * vectors[image, b, at]
                    tc += entry * vectors[image, c, at]
                    td += entry * vectors[image, d, at]
                out[image, a, row], out[image, b, row] = ta, tb
                out[image, c, row], out[image, d, row] = tc, td


@jit
def _diffusion_matrix(start: int, stop: int, links: ndarray, leaks: ndarray, out: ndarray) -> None:
    """Gaussian elimination with no subtraction, so that float32 loses no digits.

    Taking a node out hands its links and its leak to its neighbours (Grassmann, Taksar and Heyman).
    """
    radius, grid = links.shape[1] // 2, links.shape[-1]
    count, band = grid * grid, radius * (grid + 1)
    # `ahead[node, k]` links a node to node + k + 1. Rows end in zeros, for loops of one length.
    ahead, leak = np.empty((count + band, 2 * band), float32), np.zeros(count + band, float32)
    pivots, level = np.empty(count, float32), np.empty(max(count, band), float32)
    for image in range(start, stop):
        ahead.fill(0)
        for node in range(count):
            row, column = divmod(node, grid)
            leak[node] = leaks[image, 0, row, column]
            for down in range(min(radius + 1, grid - row)):
                for across in range(max(-radius, -column), min(radius + 1, grid - column)):
                    if down * grid + across > 0:
                        link = links[image, radius + down, radius + across, row, column]
                        ahead[node, down * grid + across - 1] = link
        for node in range(count):
            pivot = leak[node]
            for k in range(band):
                pivot += ahead[node, k]
            pivots[node] = pivot
            for k in range(band):
                share, other, shift = ahead[node, k] / pivot, uint64(node + k + 1), uint64(k + 1)
                leak[other] += share * leak[node]
                for at in range(uint64(band)):
                    level[at] = share * ahead[node, at + shift]
                for at in range(uint64(band)):
                    ahead[other, at] += level[at]
        # Each row of the inverse is a blend of the rows after it, and the matrix is symmetric.
        inverse = out[image]
        for node in range(count - 1, -1, -1):
            reach, first = min(band, count - 1 - node), uint64(node // 32 * 32)
            level.fill(0)
            for k in range(reach):
                share, other = ahead[node, k] / pivots[node], uint64(node + k + 1)
                for at in range(first, uint64(count)):
                    level[at] += share * inverse[other, at]
            own = float32(1)
            for k in range(reach):
                own += ahead[node, k] * level[node + k + 1]
            level[node] = own / pivots[node]
            for at in range(uint64(node), uint64(count)):
                inverse[node, at] = level[at]
                inverse[at, node] = level[at]


@jit
def _link(
    start: int, stop: int, nodes: ndarray, areas: ndarray, least: float32, out: ndarray
) -> None:
    window, grid = out.shape[1], out.shape[-1]
    count, radius = grid * grid, window // 2
    near, far, scales = np.empty(count, float32), np.empty(count, float32), np.empty(count, float32)
    for image in range(start, stop):
        # On the flattened grid a neighbour is a fixed step away, unless that leaves the row.
        points, sizes = nodes[image].reshape(-1, count), areas[image].reshape(count)
        links = out[image].reshape(window * window, count)
        scales.fill(0)
        for k in range(window * window):
            across = k % window - radius
            step = (k // window - radius) * grid + across
            first, length = max(0, -step), count - abs(step)
            if length <= 0 or k == window * window // 2:
                continue
            near.fill(1)
            far.fill(1e-4)
            for channel in range(len(points)):
                own, other = points[channel, first:], points[channel, first + step :]
                total = near if channel < 2 else far
                for at in range(length):
                    total[at] += (own[at] - other[at]) * (own[at] - other[at])
            row, own, other, sums = (
                links[k, first:],
                sizes[first:],
                sizes[first + step :],
                scales[first:],
            )
            for at in range(length):
                continuity = float32(1) - one_minus_exp2(np.sqrt(far[at]) * _LOG2_E) + least
                row[at] = (
                    continuity * np.sqrt(own[at] * other[at]) / (near[at] * near[at] * near[at])
                )
            for column in range(grid):
                if not 0 <= column + across < grid:
                    links[k, column::grid] = 0
            for at in range(length):
                sums[at] += row[at]
        for at in range(count):
            scales[at] = float32(1) / np.sqrt(np.sqrt(scales[at]))
        for k in range(window * window):
            step = (k // window - radius) * grid + k % window - radius
            for at in range(max(0, -step), min(count, count - step)):
                links[k, at] *= scales[at] * scales[uint64(at + step)]


@jit
def _severed(start: int, stop: int, links: ndarray, figures: ndarray, out: ndarray) -> None:
    window, grid, count = links.shape[1], links.shape[-1], figures.shape[2]
    for image in range(start, stop):
        rows = links[image].reshape(window * window, count)
        for figure in range(figures.shape[1]):
            total = float32(0)
            for k in range(window * window):
                # A step that leaves its row has a link of 0.
                step = (k // window - window // 2) * grid + k % window - window // 2
                first, values = max(0, -step), figures[image, figure]
                row, own, other = rows[k, first:], values[first:], values[first + step :]
                for at in range(count - abs(step)):
                    total += row[at] * other[at] * (float32(1) - own[at])
            out[image, figure, 0] = total


@jit
def _cut(
    start: int,
    stop: int,
    levels: ndarray,
    areas: ndarray,
    thresholds: ndarray,
    rise: float,
    steepness: float,
    out: ndarray,
) -> None:
    count = out.shape[2]
    for image in range(start, stop):
        for k in range(out.shape[1]):
            row, low, high, total = levels[image, k], np.inf, -np.inf, 0.0
            for at in range(count):
                low, high = min(low, float(row[at])), max(high, float(row[at]))
            for at in range(count):
                total += areas[image, 0, at] * (row[at] - low)
            extent = high - low if high > low else 1.0
            middle = low + thresholds[k, 0] * extent + rise * total / count
            for at in range(count):
                out[image, k, at] = 1 / (1 + np.exp(steepness * (middle - row[at]) / extent))


def link(nodes: Tensor, areas: Tensor, least: float, radius: int) -> Tensor:
    out = nodes.new_zeros(len(nodes), 2 * radius + 1, 2 * radius + 1, *nodes.shape[2:])
    parallel(_link, len(out), nodes, areas, float32(least), out)
    return out


def severed(links: Tensor, figures: Tensor) -> Tensor:
    out = figures.new_empty(*figures.shape[:2], 1)
    parallel(_severed, len(out), links, figures, out)
    return out


def cut(levels: Tensor, areas: Tensor, thresholds: Tensor, rise: float, steepness: float) -> Tensor:
    out = levels.new_empty(levels.shape)
    parallel(_cut, len(out), levels, areas, thresholds, rise, steepness, out)
    return out


def likeness(points: Tensor) -> Tensor:
    batch, dimensions, count = points.shape
    if dimensions > _MOST_DIMENSIONS:
        return NotImplemented
    out = points.new_empty(batch, count, count)
    parallel(_likeness, batch, points, out)
    return out


def weighted_sums(matrices: Tensor, vectors: Tensor) -> Tensor:
    out = vectors.new_empty(vectors.shape)
    parallel(_weighted_sums, len(out), matrices, vectors, out)
    return out


def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    out = links.new_zeros(len(links), leaks[0].numel(), leaks[0].numel())
    parallel(_diffusion_matrix, len(links), links, leaks, out)
    return out
