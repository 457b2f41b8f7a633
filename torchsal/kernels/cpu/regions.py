"""Regions from modes by union-find, in one call that leaves the GIL to other images."""

import numpy as np
import torch
from numpy import uint32
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, exact, inline, jit


def join_modes(modes: Tensor, same: float, alike: float, min_area: int) -> Tensor:
    if modes[0].numel() >= 2**30:
        return NotImplemented
    labels = np.empty(modes[0].numel(), uint32)
    colors = array(modes).reshape(3, -1)
    _join(colors, modes.shape[2], labels, np.float32(same**2), float(alike**2), min_area)
    return torch.from_numpy(labels.view(np.int32)).view(modes.shape[1:])


@jit
def _join(
    modes: np.ndarray, width: int, labels: np.ndarray, same: float, alike: float, min_area: int
) -> None:
    up, left = _are_joined(modes, width, same), _are_joined(modes, 1, same)
    left[::width] = False
    count = _label(up, left, width, labels)
    colors, areas = _means(modes, None, labels, count)
    borders = _borders(labels, width)
    parents, names = np.empty(count, uint32), np.empty(count, uint32)
    for region in range(count):
        parents[region] = names[region] = region
    while _unite_alike(colors, borders, parents, alike):
        colors, areas, borders = _merge(colors, areas, borders, parents, names)
    while _unite_small(colors, areas, borders, parents, min_area):
        colors, areas, borders = _merge(colors, areas, borders, parents, names)
    for pixel in range(len(labels)):
        labels[pixel] = names[labels[pixel]]


@exact
def _are_joined(modes: np.ndarray, step: int, same: float) -> np.ndarray:
    """Whether each pixel has about the mode of the one `step` before it."""
    joined = np.zeros(modes.shape[1], np.bool_)
    for pixel in range(modes.shape[1] - step):
        joined[np.uint64(pixel + step)] = _gap(modes, pixel, np.uint64(pixel + step)) < same
    return joined


@inline
def _label(up: np.ndarray, left: np.ndarray, width: int, labels: np.ndarray) -> int:
    """Number the connected pixels in order, and return how many groups there are."""
    parents, runs = np.empty(len(labels), uint32), 0
    for pixel in range(len(labels)):
        parents[np.uint64(runs)] = runs
        runs += not left[pixel]
        labels[pixel] = runs - 1
    for above in range(len(labels) - width):
        below = np.uint64(above + width)
        # Two runs are united only where they begin to touch.
        if up[below] & ~(left[below] & left[above] & up[below - np.uint64(1)]):
            _unite(parents, labels[above], labels[below])
    count = _number(parents[:runs])
    for at in range(len(labels)):
        labels[at] = parents[labels[at]]
    return count


@inline
def _borders(labels: np.ndarray, width: int) -> np.ndarray:
    """The regions on both sides of each border: down the image, then along each row."""
    borders, found = np.empty((2 * len(labels), 2), uint32), np.uint64(0)
    for step, length in (width, len(labels)), (1, width):
        for start in range(0, len(labels), length):
            before, after = labels[start : start + length - step], labels[start + step :]
            for at in range(len(before)):
                first, second = before[at], after[at]
                borders[found, 0], borders[found, 1] = first, second
                found += np.uint64(first != second)
    return borders[:found]


@inline
def _unite_alike(
    colors: np.ndarray, borders: np.ndarray, parents: np.ndarray, limit: float
) -> bool:
    found = False
    for border in range(len(borders)):
        if _gap(colors, borders[border, 0], borders[border, 1]) < limit:
            _unite(parents, borders[border, 0], borders[border, 1])
            found = True
    return found


@inline
def _unite_small(
    colors: np.ndarray, areas: np.ndarray, borders: np.ndarray, parents: np.ndarray, min_area: int
) -> bool:
    least, closest, found = np.full(len(areas), np.inf), parents[: len(areas)].copy(), False
    for side in range(2):
        for border in range(len(borders)):
            region, other = borders[border, side], borders[border, 1 - side]
            gap = _gap(colors, region, other) if areas[region] < min_area else np.inf
            if gap < least[region]:
                least[region], closest[region], found = gap, other, True
    for region in range(len(areas)):
        _unite(parents, region, closest[region])
    return found


@inline
def _merge(
    colors: np.ndarray,
    areas: np.ndarray,
    borders: np.ndarray,
    parents: np.ndarray,
    names: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make each tree of `parents` one region, in order. Returns the colours, areas and borders."""
    renamed = parents[: len(areas)]
    count, kept = _number(renamed), np.uint64(0)
    means, totals = _means(colors, areas, renamed, count)
    for at in range(len(names)):
        names[at] = renamed[names[at]]
    latest = np.full(count, count, uint32)  # neighbour, whose next border would change nothing
    for border in range(len(borders)):
        first, second = renamed[borders[border, 0]], renamed[borders[border, 1]]
        borders[kept, 0], borders[kept, 1] = first, second
        kept += np.uint64((first != second) & (latest[first] != second))
        latest[first] = second if first != second else latest[first]
    for region in range(count):
        parents[region] = region
    return means, totals, borders[:kept]


@inline
def _number(parents: np.ndarray) -> int:
    """Replace each node's parent, which precedes it, by the number of its tree."""
    count = 0
    for node in range(len(parents)):
        is_root = parents[node] == node
        parents[node] = count if is_root else parents[parents[node]]
        count += is_root
    return count


# Ties decide which regions join, so colours are rounded exactly as the definition rounds them.
@exact
def _means(
    colors: np.ndarray, areas: np.ndarray | None, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    means, totals = np.zeros((3, count)), np.zeros(count)
    for at in range(len(groups)):
        area = 1.0 if areas is None else areas[at]
        totals[groups[at]] += area
        for channel in range(3):
            means[channel, groups[at]] += area * colors[channel, at]
    for channel in range(3):
        for group in range(count):
            means[channel, group] /= totals[group]
    return means, totals


@exact
def _gap(colors: np.ndarray, first: int, second: int) -> float:
    d0 = colors[0, first] - colors[0, second]
    d1 = colors[1, first] - colors[1, second]
    d2 = colors[2, first] - colors[2, second]
    return d0 * d0 + d1 * d1 + d2 * d2


@inline
def _unite(parents: np.ndarray, first: int, second: int) -> None:
    first, second = _root(parents, first), _root(parents, second)
    parents[max(first, second)] = min(first, second)


@inline
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
