"""Mean-shift segmentation: filter, join pixels with like modes, absorb the small regions."""

import functools

import numpy as np
import torch
from torch import Tensor

from torchsal.batching import prefetch
from torchsal.detectors import settings
from torchsal.detectors.inputs import check_layout, check_values
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.maps import to_floats
from torchsal.ops.mean_shift import mean_shift_filter

# EDISON's stopping rule.
_SETTLED = 0.01
_MAX_STEPS = 100
_WIDEST = 1000  # beyond any two colours, and short of the colour that pads the image


def mean_shift_regions(
    images: Tensor, *, spatial_radius: int = 7, color_radius: float = 10.0, min_area: int = 20
) -> Tensor:
    """Segment images by joint spatial-range mean shift on Lab (Comaniciu and Meer, TPAMI 2002).

    As in EDISON, neighbouring pixels with nearly the same mode form regions, and neighbouring
    regions merge while their means are within half of `color_radius`. A region of under `min_area`
    pixels then joins its most similar neighbour. The work is done on the CPU, whatever the device.

    Args:
        images: `(..., 3, H, W)` RGB or one grey channel; uint8, or float in [0, 1].

    Returns:
        int64 `(..., 1, H, W)` on the images' device. Each image's labels count from 0.

    Raises:
        TypeError: The images are not a tensor of such a dtype.
        ValueError: They have another layout or range, or a setting is bad.

    Example:
        >>> image = torch.zeros(3, 20, 20)
        >>> image[0, :, 10:] = 1
        >>> mean_shift_regions(image).unique().tolist()
        [0, 1]
    """
    check_values([check_layout(images)], None, None)
    spatial_radius = settings.integer("spatial_radius", spatial_radius)
    min_area = settings.integer("min_area", min_area, low=0)
    if settings.positive("color_radius", color_radius) > _WIDEST:
        raise ValueError(f"color_radius is in Lab units, at most {_WIDEST}, got {color_radius!r}")
    # Both stages loop until the data says stop, and a GPU would wait for the host at each round.
    batch = images.detach().cpu().reshape(-1, *images.shape[-3:]).expand(-1, 3, -1, -1)
    regions = torch.empty_like(batch[:, 0], dtype=torch.int64)

    def climb(image: Tensor) -> np.ndarray:
        lab = rgb_to_lab(to_floats(image).float().clamp(0, 1))
        return mean_shift_filter(lab, spatial_radius, color_radius, _SETTLED, _MAX_STEPS).numpy()

    # Labelling takes one thread, so it goes on while the next images climb.
    label = functools.partial(_label, color_radius=color_radius, min_area=min_area)
    workers = min(torch.get_num_threads(), len(batch)) if len(batch) > 1 else 0
    for out, labels in zip(regions, prefetch(label, map(climb, batch), workers), strict=True):
        out.copy_(torch.from_numpy(labels))
    return regions.reshape(*images.shape[:-3], 1, *images.shape[-2:]).to(images.device)


def _label(modes: np.ndarray, color_radius: float, min_area: int) -> np.ndarray:
    """Label `(3, H, W)` modes."""
    regions = _Regions(modes)
    regions.join(regions.gaps() < (color_radius / 10) ** 2)
    # Comparing regions, not pixels, keeps an object from leaking through a soft edge.
    while (alike := regions.gaps() < (color_radius / 2) ** 2).any():
        regions.join(alike)
    while len(borders := regions.closest_borders(min_area)):
        regions.join(borders)
    return regions.labels.reshape(modes.shape[1:])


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
