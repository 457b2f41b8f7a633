"""Regions from the modes of mean-shift filtering, as EDISON forms them."""

import numpy as np
import torch
from torch import Tensor

from torchsal.ops.dispatch import fused

MIN_AREA = 20  # pixels of a region, in the protocol of Achanta et al.


@fused(cpu="regions:join_modes")
def join_modes(modes: Tensor, same: float, alike: float, min_area: int) -> Tensor:
    """int32 `(H, W)` labels of `(3, H, W)` modes on the CPU, from 0 in order of appearance.

    Neighbouring pixels join if their modes are nearer than `same`, then regions whose means are
    nearer than `alike`. Last, each region of under `min_area` pixels joins its closest neighbour.
    """
    regions = _Regions(modes.numpy())
    regions.join(regions.gaps() < same**2)
    # Comparing regions, not pixels, keeps an object from leaking through a soft edge.
    while (borders := regions.gaps() < alike**2).any():
        regions.join(borders)
    while len(borders := regions.closest_borders(min_area)):
        regions.join(borders)
    return torch.from_numpy(regions.labels).view(modes.shape[1:]).int()


class _Regions:
    """A partition of the pixels, at first one a region, that only ever gets coarser.

    A border is a pixel side between two regions, whose labels are in `first` and `second`.
    """

    def __init__(self, modes: np.ndarray) -> None:
        pixels = np.arange(modes[0].size).reshape(modes[0].shape)
        self.labels = pixels.ravel()
        self.first = np.concatenate([pixels[:-1].ravel(), pixels[:, :-1].ravel()])
        self.second = np.concatenate([pixels[1:].ravel(), pixels[:, 1:].ravel()])
        self.areas: np.ndarray = np.ones(pixels.size)
        self.colors = modes.reshape(3, -1)

    def gaps(self) -> np.ndarray:
        """The squared difference in mean colour across each border."""
        return np.square(self.colors.take(self.first, 1) - self.colors.take(self.second, 1)).sum(0)

    def closest_borders(self, min_area: int) -> np.ndarray:
        """The weakest border of each smaller region: just one, or a tie would bridge two others."""
        sides, gaps = np.concatenate([self.first, self.second]), np.tile(self.gaps(), 2)
        least = np.full(len(self.areas), np.inf)
        np.minimum.at(least, sides, gaps)
        weakest = np.flatnonzero((gaps == least[sides]) & (self.areas[sides] < min_area))
        return weakest[np.unique(sides[weakest], return_index=True)[1]] % max(len(self.first), 1)

    def join(self, borders: np.ndarray) -> None:
        """Remove the borders that an index or a mask selects."""
        from scipy.sparse import coo_array, csgraph

        first, second, count = self.first[borders], self.second[borders], len(self.areas)
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
        renamed = csgraph.connected_components(graph, directed=False)[1].astype(np.intp)
        totals = np.stack([np.bincount(renamed, self.areas * channel) for channel in self.colors])
        self.areas = np.bincount(renamed, self.areas)
        self.colors, self.labels = totals / self.areas, renamed[self.labels]
        first, second = renamed[self.first], renamed[self.second]
        self.first, self.second = first[first != second], second[first != second]
