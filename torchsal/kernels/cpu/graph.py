"""Graphs over a few hundred points, an image to a thread."""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.elementary import exp
from torchsal.kernels.cpu.grid import step_of
from torchsal.kernels.cpu.lanes import LANES, add_scaled, load, multiply, store, zeros
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.figure import LEAST_SQUARED_STEP

_MOST_DIMENSIONS = 32  # beyond this, a matrix product is faster
_TILE = 16  # values in a cache line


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
                out[image, row, at] = exp(-distances[at])


@inline
def _add_squared_steps(points: ndarray, step: uint64, totals: ndarray) -> None:
    """Between each of the (D, N) points and the one that lies `step` further on."""
    for channel in range(len(points)):
        for at in range(uint64(points.shape[1]) - step):
            change = points[channel, at + step] - points[channel, at]
            totals[at] += change * change


@jit
def _link(
    start: int,
    stop: int,
    positions: ndarray,
    surface: ndarray,
    areas: ndarray,
    least: float32,
    out: ndarray,
) -> None:
    size, count = out.shape[1:]
    window, grid = int(np.sqrt(size)), int(np.sqrt(count))
    columns = np.empty(count, np.int32)
    for at in range(count):
        columns[at] = at % grid
    near, far, scales = np.empty(count, float32), np.empty(count, float32), np.empty(count, float32)
    for image in range(start, stop):
        links, area = out[image], areas[image, 0]
        scales.fill(0)
        # Those that lead on are the second half of the window. The first half mirrors them.
        for k in range(size // 2 + 1, size):
            step, across = uint64(step_of(links, k)), k % window - window // 2
            length = uint64(count) - step
            near.fill(0)
            far.fill(LEAST_SQUARED_STEP)
            _add_squared_steps(positions[image], step, near)
            _add_squared_steps(surface[image], step, far)
            for at in range(length):
                remoteness = float32(count) * near[at] + float32(1)
                is_inside = (columns[at] >= -across) & (columns[at] < grid - across)
                sizes = float32(is_inside) * np.sqrt(area[at] * area[at + step])
                links[k, at] = sizes * (exp(-np.sqrt(far[at])) + least) / remoteness**3
                scales[at] += links[k, at]
            for at in range(length):
                scales[at + step] += links[k, at]
        for at in range(count):
            scales[at] = float32(1) / np.sqrt(np.sqrt(scales[at]))
        for k in range(size // 2 + 1, size):
            step, opposite = uint64(step_of(links, k)), uint64(size - 1 - k)
            for at in range(uint64(count) - step):
                links[k, at] *= scales[at] * scales[at + step]
                links[opposite, at + step] = links[k, at]


@jit
def _diffusion_matrix(start: int, stop: int, links: ndarray, leaks: ndarray, out: ndarray) -> None:
    """Gaussian elimination with no subtraction, so that float32 loses no digits.

    Taking a node out hands its links and its leak to its neighbours (Grassmann, Taksar and Heyman).
    """
    size, count = links.shape[1:]
    band = step_of(links[0], size - 1)
    # `ahead[node, k]` links a node to node + k + 1. Rows end in zeros, so that any run fits.
    ahead = np.empty((count, (band // _TILE + 1) * _TILE + LANES), float32)
    leak, reciprocals = np.empty(count, float32), np.empty(count, float32)
    for image in range(start, stop):
        inverse = out[image]
        inverse.fill(0)
        ahead.fill(0)
        for node in range(count):
            leak[node] = leaks[image, 0, node]
        for k in range(size // 2 + 1, size):
            place = uint64(step_of(links[image], k) - 1)
            for node in range(count):
                ahead[node, place] += links[image, k, node]
        for node in range(count):
            pivot = leak[node]
            for k in range(band):
                pivot += ahead[node, k]
            reciprocals[node] = reciprocal = float32(1) / pivot
            for k in range(min(band, count - 1 - node)):
                share, other = ahead[node, k] * reciprocal, node + k + 1
                leak[uint64(other)] += share * leak[node]
                for at in range(0, band - k - 1, LANES):
                    handed = load(ahead, node, at + k + 1)
                    store(ahead, other, at, add_scaled(load(ahead, other, at), share, handed))
        # Right of the diagonal, each row of the inverse is a blend of the rows below it.
        for done in range(count):
            node, reach = uint64(count - 1 - done), min(band, done)
            for end in range(count, count - done, -LANES):
                at, total = max(end - LANES, 0), zeros()
                for k in range(reach):
                    total = add_scaled(total, ahead[node, k], load(inverse, count - done + k, at))
                store(inverse, node, at, add_scaled(zeros(), reciprocals[node], total))
            own = float32(1)
            for k in range(reach):
                other = uint64(count - done + k)
                own += ahead[node, k] * inverse[node, other]
                inverse[other, node] = inverse[node, other]
            inverse[node, node] = own * reciprocals[node]
        # The band is mirrored already. The rest goes in strips, which stay in the cache.
        for first in range(0, count, _TILE):
            for row in range(uint64(first + band), uint64(count)):
                for column in range(uint64(first), min(uint64(first + _TILE), row)):
                    inverse[row, column] = inverse[column, row]


@jit
def _diffuse(
    start: int, stop: int, targets: ndarray, leaks: ndarray, inverse: ndarray, out: ndarray
) -> None:
    sources = np.empty(out.shape[1:], float32)
    for image in range(start, stop):
        for k in range(len(sources)):
            for at in range(sources.shape[1]):
                sources[k, at] = leaks[image, 0, at] * targets[image, k, at]
        multiply(sources, inverse[image], out[image])


def likeness(points: Tensor) -> Tensor:
    batch, dimensions, count = points.shape
    if dimensions > _MOST_DIMENSIONS:
        return NotImplemented
    out = points.new_empty(batch, count, count)
    parallel(_likeness, batch, points, out)
    return out


def link(positions: Tensor, surface: Tensor, areas: Tensor, least: float, window: int) -> Tensor:
    batch, _, count = areas.shape
    if count < window**2:
        return NotImplemented
    out = areas.new_zeros(batch, window**2, count)
    parallel(_link, batch, positions, surface, areas, float32(least), out)
    return out


def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    batch, size, count = links.shape
    if count < max(LANES, size):
        return NotImplemented
    out = links.new_empty(batch, count, count)
    parallel(_diffusion_matrix, batch, links, leaks, out)
    return out


def diffuse(targets: Tensor, links: Tensor, leaks: Tensor, inverse: Tensor) -> Tensor:
    if targets.shape[2] < LANES:
        return NotImplemented
    out = targets.new_empty(targets.shape)
    parallel(_diffuse, targets.shape[0], targets, leaks, inverse, out)
    return out
