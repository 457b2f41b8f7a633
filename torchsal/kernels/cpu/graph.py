"""Graphs over a few hundred points, an image to a thread."""

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.elementary import exp
from torchsal.kernels.cpu.grid import mark_unwrapped, step_of
from torchsal.kernels.cpu.products import multiply
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load, scratch, spread, store
from torchsal.kernels.figure import LEAST_SQUARED_STEP

_MOST_DIMENSIONS = 32  # beyond this, a matrix product is faster
_STRIP = 16  # values in a cache line


@jit
def _likeness(start: int, stop: int, points: ndarray, out: ndarray) -> None:
    _, dimensions, count = points.shape
    for image in range(start, stop):
        own, alike = points[image], out[image]
        for row in range(count):
            for first in range(0, count, WIDTH):
                at, total = min(first, count - WIDTH), spread(0)
                for dimension in range(dimensions):
                    step = load(own, (dimension, at)) - own[dimension, row]
                    total -= step * step
                store(alike, (row, at), total)
        values = alike.reshape(-1)
        for at in range(len(values)):
            values[at] = exp(values[at])


@jit
def _weighted_sums(
    start: int, stop: int, weights: ndarray, matrices: ndarray, out: ndarray
) -> None:
    for image in range(start, stop):
        multiply(weights[image], matrices[image], out[image])


@inline
def _squared_steps(points: ndarray, step: uint64, out: ndarray) -> None:
    """Between each of the (D, N) points and the one that lies `step` further on."""
    out.fill(0)
    for channel in range(len(points)):
        for at in range(uint64(points.shape[1]) - step):
            out[at] += (points[channel, at + step] - points[channel, at]) ** 2


@inline
def _bare_links(
    positions: ndarray, surface: ndarray, areas: ndarray, least: float32, out: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Write the second half of the window, which leads on; the first would mirror it.

    Returns each node's total, and each link's remoteness and contrast.
    """
    size, count = out.shape
    totals, unwrapped = np.zeros(count, float32), np.empty(count, float32)
    remoteness, contrast = np.empty_like(out), np.empty_like(out)
    for k in range(size // 2 + 1, size):
        step, near, far = uint64(step_of(out, k)), remoteness[k], contrast[k]
        mark_unwrapped(out, k, unwrapped)
        _squared_steps(positions, step, near)
        _squared_steps(surface, step, far)
        for at in range(uint64(count) - step):
            near[at] = float32(count) * near[at] + float32(1)
            far[at] = np.sqrt(far[at] + float32(LEAST_SQUARED_STEP))
            sizes = unwrapped[at] * np.sqrt(areas[at] * areas[at + step])
            out[k, at] = sizes * (exp(-far[at]) + least) / near[at] ** 3
        _add_at_both_ends(out[k], step, float32(1), totals)
    return totals, remoteness, contrast


@inline
def _add_at_both_ends(values: ndarray, step: uint64, sign: float32, totals: ndarray) -> None:
    """Add each link's value at its start, and `sign` times that at its end."""
    for at in range(uint64(len(totals)) - step):
        totals[at] += values[at]
    for at in range(uint64(len(totals)) - step):
        totals[at + step] += sign * values[at]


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
    for image in range(start, stop):
        links = out[image]
        scales = _bare_links(positions[image], surface[image], areas[image, 0], least, links)[0]
        for at in range(count):
            scales[at] = float32(1) / np.sqrt(np.sqrt(scales[at]))
        for k in range(size // 2 + 1, size):
            step, opposite = uint64(step_of(links, k)), uint64(size - 1 - k)
            for at in range(uint64(count) - step):
                links[k, at] *= scales[at] * scales[at + step]
                links[opposite, at + step] = links[k, at]


@inline
def _pull_together(points: ndarray, step: uint64, pulls: ndarray, grads: ndarray) -> None:
    forces = np.empty_like(pulls)
    for channel in range(len(points)):
        for at in range(uint64(len(pulls)) - step):
            forces[at] = pulls[at] * (points[channel, at + step] - points[channel, at])
        _add_at_both_ends(forces, step, float32(-1), grads[channel])


@jit
def _link_backward(
    start: int,
    stop: int,
    grad: ndarray,
    links: ndarray,
    positions: ndarray,
    surface: ndarray,
    areas: ndarray,
    least: float32,
    by_positions: ndarray,
    by_surface: ndarray,
    by_areas: ndarray,
) -> None:
    size, count = links.shape[1:]
    bare, pulls = np.empty((size, count), float32), np.empty((size, count), float32)
    for image in range(start, stop):
        area, by_area, by_total = areas[image, 0], by_areas[image, 0], np.zeros(count, float32)
        totals, remoteness, contrast = _bare_links(
            positions[image], surface[image], area, least, bare
        )
        for k in range(size // 2 + 1, size):
            step, opposite = uint64(step_of(bare, k)), uint64(size - 1 - k)
            for at in range(uint64(count) - step):
                both_ways = grad[image, k, at] + grad[image, opposite, at + step]
                pulls[k, at] = links[image, k, at] * both_ways
            _add_at_both_ends(pulls[k], step, float32(1), by_total)
        for at in range(count):
            by_total[at] *= float32(-0.25) / totals[at]
        for k in range(size // 2 + 1, size):
            step, pull, near, far = uint64(step_of(bare, k)), pulls[k], remoteness[k], contrast[k]
            for at in range(uint64(count) - step):
                pull[at] += bare[k, at] * (by_total[at] + by_total[at + step])
                near[at] = float32(6 * count) * pull[at] / near[at]
                far[at] = pull[at] / ((float32(1) + least * exp(far[at])) * far[at])
            _add_at_both_ends(pull, step, float32(1), by_area)
            _pull_together(positions[image], step, near, by_positions[image])
            _pull_together(surface[image], step, far, by_surface[image])
        for at in range(count):
            by_area[at] /= float32(2) * area[at]


@inline
def _eliminate(ahead: ndarray, band: int, leaks: ndarray, reciprocals: ndarray) -> None:
    """Gaussian elimination with no subtraction, so that float32 loses no digits.

    Taking a node out hands its links and its leak to its neighbours (Grassmann, Taksar and Heyman).
    This leaves the links that each node had then, and the reciprocals of the pivots.
    """
    count = len(ahead)
    for node in range(count):
        total, leak = spread(0), leaks[node]
        for at in range(0, band, WIDTH):
            total += load(ahead, (node, at))
        reciprocals[node] = reciprocal = float32(1) / (leak + sum(total))
        for k in range(min(band, count - 1 - node)):
            share, other = ahead[node, k] * reciprocal, node + k + 1
            leaks[uint64(other)] += share * leak
            for at in range(0, band - k - 1, WIDTH):
                handed = share * load(ahead, (node, at + k + 1))
                store(ahead, (other, at), load(ahead, (other, at)) + handed)


@inline
def _invert(ahead: ndarray, band: int, reciprocals: ndarray, out: ndarray) -> None:
    """Right of the diagonal, each row of the inverse is a blend of the rows below it."""
    count = len(ahead)
    out.fill(0)
    for done in range(count):
        node, reach = uint64(count - 1 - done), min(band, done)
        for end in range(count, count - done, -WIDTH):
            at, total = max(end - WIDTH, 0), spread(0)
            for k in range(reach):
                total += ahead[node, k] * load(out, (count - done + k, at))
            store(out, (node, at), reciprocals[node] * total)
        own = float32(1)
        for k in range(reach):
            other = uint64(count - done + k)
            own += ahead[node, k] * out[node, other]
            out[other, node] = out[node, other]
        out[node, node] = own * reciprocals[node]
    # The band is mirrored already. The rest goes in strips, which stay in the cache.
    for first in range(0, count, _STRIP):
        for row in range(first + band, count):
            for column in range(uint64(first), uint64(min(first + _STRIP, row))):
                out[uint64(row), column] = out[column, uint64(row)]


@jit
def _diffusion_matrix(start: int, stop: int, links: ndarray, leaks: ndarray, out: ndarray) -> None:
    size, count = links.shape[1:]
    band = step_of(links[0], size - 1)
    # `ahead[node, k]` links a node to node + k + 1. Rows end in zeros, so that any vector fits.
    ahead, reciprocals = scratch(count, band + WIDTH), np.empty(count, float32)
    for image in range(start, stop):
        ahead.fill(0)
        for k in range(size // 2 + 1, size):
            place = uint64(step_of(links[image], k) - 1)
            for node in range(count):
                ahead[node, place] += links[image, k, node]
        _eliminate(ahead, band, leaks[image, 0].copy(), reciprocals)
        _invert(ahead, band, reciprocals, out[image])


@jit
def _weighted_steps(start: int, stop: int, weights: ndarray, values: ndarray, out: ndarray) -> None:
    """For each link, the sum over channels of its start's weight times the step in the values."""
    size, count = out.shape[1:]
    band = step_of(out[0], size - 1)
    padded, unwrapped = np.zeros(count + 2 * band, float32), np.empty((size, count), float32)
    for k in range(size):
        mark_unwrapped(out[0], k, unwrapped[k])
    for image in range(start, stop):
        for channel in range(values.shape[1]):
            own, weight = values[image, channel], weights[image, channel]
            for at in range(uint64(count)):
                padded[at + uint64(band)] = own[at]
            for k in range(size):
                others = padded[band + step_of(out[0], k) :]
                for at in range(count):
                    out[image, k, at] += weight[at] * (unwrapped[k, at] * others[at] - own[at])


def likeness(points: Tensor) -> Tensor:
    batch, dimensions, count = points.shape
    if dimensions > _MOST_DIMENSIONS or count < WIDTH:
        return NotImplemented
    out = points.new_empty(batch, count, count)
    parallel(_likeness, batch, points, out)
    return out


def weighted_sums(weights: Tensor, matrices: Tensor) -> Tensor:
    """The matrices need not be square here."""
    (batch, rows, _), columns = weights.shape, matrices.shape[2]
    if columns < WIDTH:
        return NotImplemented
    out = weights.new_empty(batch, rows, columns)
    parallel(_weighted_sums, batch, weights, matrices, out)
    return out


def weighted_sums_backward(grad: Tensor, weights: Tensor, matrices: Tensor) -> list[Tensor]:
    if grad.shape[2] < WIDTH:
        return NotImplemented
    return [weighted_sums(grad, matrices), weighted_sums(weights.mT, grad)]


def link(positions: Tensor, surface: Tensor, areas: Tensor, least: float, window: int) -> Tensor:
    batch, _, count = areas.shape
    if count < window**2:
        return NotImplemented
    out = areas.new_zeros(batch, window**2, count)
    parallel(_link, batch, positions, surface, areas, float32(least), out)
    return out


def link_backward(
    grad: Tensor,
    links: Tensor,
    positions: Tensor,
    surface: Tensor,
    areas: Tensor,
    least: float,
    window: int,
) -> list[Tensor]:
    batch, size, count = links.shape
    if count < size:
        return NotImplemented
    nodes = positions, surface, areas
    grads = [x.new_zeros(x.shape) for x in nodes]
    parallel(_link_backward, batch, grad, links, *nodes, float32(least), *grads)
    return grads


def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    batch, size, count = links.shape
    if count < max(WIDTH, size):
        return NotImplemented
    out = links.new_empty(batch, count, count)
    parallel(_diffusion_matrix, batch, links, leaks, out)
    return out


def diffuse(targets: Tensor, links: Tensor, leaks: Tensor, inverse: Tensor) -> Tensor:
    return weighted_sums(leaks * targets, inverse)


def diffuse_backward(
    grad: Tensor, levels: Tensor, targets: Tensor, links: Tensor, leaks: Tensor, inverse: Tensor
) -> list[Tensor]:
    batch, size, count = links.shape
    if count < max(WIDTH, size):
        return NotImplemented
    by_inflow, by_links = weighted_sums(grad, inverse), links.new_zeros(links.shape)
    parallel(_weighted_steps, batch, by_inflow, levels, by_links)
    return [by_inflow * leaks, by_links, (by_inflow * (targets - levels)).sum(1, keepdim=True)]
