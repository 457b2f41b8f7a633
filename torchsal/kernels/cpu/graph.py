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
def _posterior(
    start: int, stop: int, alike: ndarray, figure: ndarray, ground: ndarray, out: ndarray
) -> None:
    count = out.shape[2]
    for image in range(start, stop):
        for row in range(count):
            part = rest = float32(0)
            for at in range(count):
                part += alike[image, row, at] * figure[image, 0, at]
                rest += alike[image, row, at] * ground[image, 0, at]
            out[image, 0, row] = part / (part + rest)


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
def _settle(
    start: int,
    stop: int,
    spread: ndarray,
    evidence: ndarray,
    areas: ndarray,
    threshold: float,
    rise: float,
    steepness: float,
    out: ndarray,
) -> None:
    count = out.shape[2]
    for image in range(start, stop):
        low, high, total = np.inf, -np.inf, 0.0
        for row in range(count):
            level = float32(0)
            for at in range(count):
                level += spread[image, row, at] * areas[image, 0, at] * evidence[image, 0, at]
            out[image, 0, row] = level
            low, high = min(low, float(level)), max(high, float(level))
            total += areas[image, 0, row] * level
        extent = high - low if high > low else 1.0
        cut = low + threshold * extent + rise * (total / count - low)
        for row in range(count):
            out[image, 0, row] = 1 / (1 + np.exp(steepness * (cut - out[image, 0, row]) / extent))


def likeness(points: Tensor) -> Tensor:
    batch, dimensions, count = points.shape
    if dimensions > _MOST_DIMENSIONS:
        return NotImplemented
    out = points.new_empty(batch, count, count)
    parallel(_likeness, batch, points, out)
    return out


def posterior(alike: Tensor, figure: Tensor, ground: Tensor) -> Tensor:
    out = figure.new_empty(figure.shape)
    parallel(_posterior, len(out), alike, figure, ground, out)
    return out


def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    out = links.new_zeros(len(links), leaks[0].numel(), leaks[0].numel())
    parallel(_diffusion_matrix, len(links), links, leaks, out)
    return out


def settle(spread: Tensor, evidence: Tensor, areas: Tensor, *cut: float) -> Tensor:
    out = evidence.new_empty(evidence.shape)
    parallel(_settle, len(out), spread, evidence, areas, *cut, out)
    return out
