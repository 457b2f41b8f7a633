"""Regions from modes by union-find, in one call that leaves the GIL to other images."""

import numba
import numpy as np
import torch
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, inline, jit

# Ties decide which regions join, so colours are rounded exactly as the definition rounds them.
_exact = numba.njit(fastmath=False, error_model="numpy")


def join_modes(modes: Tensor, same: float, alike: float, min_area: int) -> Tensor:
    if modes[0].numel() >= 2**30:
        return NotImplemented
    labels = np.arange(modes[0].numel(), dtype=np.int32)
    colors = array(modes).reshape(3, -1)
    _join(colors, modes.shape[2], labels, np.float32(same**2), float(alike**2), min_area)
    return torch.from_numpy(labels).view(modes.shape[1:])


@jit
def _join(
    modes: np.ndarray, width: int, labels: np.ndarray, same: float, alike: float, min_area: int
) -> None:
    pixels = len(labels)
    parents, borders, count = labels.copy(), np.empty((2 * pixels, 2), np.int32), 0
    for step, stride in (width, pixels), (1, width):  # down the image, then along each row
        for start in range(0, pixels, stride):
            for pixel in range(start, start + stride - step):
                if _gap(modes, pixel, pixel + step) < same:
                    _unite(parents, pixel, pixel + step)
                else:
                    borders[count, 0], borders[count, 1] = pixel, pixel + step
                    count += 1
    colors, areas, borders = _merge(modes, np.ones(pixels), borders[:count], parents, labels)
    while _unite_alike(colors, borders, parents, alike):
        colors, areas, borders = _merge(colors, areas, borders, parents, labels)
    while _unite_small(colors, areas, borders, parents, min_area):
        colors, areas, borders = _merge(colors, areas, borders, parents, labels)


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


@_exact
def _merge(
    colors: np.ndarray,
    areas: np.ndarray,
    borders: np.ndarray,
    parents: np.ndarray,
    labels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make each tree of `parents` one region, in order. Returns the colours, areas and borders."""
    renamed, count = parents, 0
    for region in range(len(areas)):  # A parent precedes its children.
        is_root = parents[region] == region
        renamed[region] = count if is_root else renamed[parents[region]]
        count += is_root
    means, totals = np.zeros((3, count)), np.zeros(count)
    for region in range(len(areas)):
        totals[renamed[region]] += areas[region]
        for channel in range(3):
            means[channel, renamed[region]] += areas[region] * colors[channel, region]
    for channel in range(3):
        for region in range(count):
            means[channel, region] /= totals[region]
    for pixel in range(len(labels)):
        labels[pixel] = renamed[labels[pixel]]
    kept = 0
    for border in range(len(borders)):
        first, second = renamed[borders[border, 0]], renamed[borders[border, 1]]
        borders[kept, 0], borders[kept, 1] = first, second
        kept += first != second
    for region in range(count):
        parents[region] = region
    return means, totals, borders[:kept]


@_exact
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
