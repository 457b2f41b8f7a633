"""Mean-shift segmentation: filter, join pixels with like modes, absorb the small regions."""

import numpy as np
import torch
from torch import Tensor

from torchsal.ops.color import rgb_to_lab
from torchsal.ops.mean_shift import mean_shift_filter

# EDISON's stopping rule.
_SETTLED = 0.01
_MAX_STEPS = 100


def mean_shift_regions(
    images: Tensor, *, spatial_radius: int = 7, color_radius: float = 10.0, min_area: int = 20
) -> Tensor:
    """Segment images by joint spatial-range mean shift on Lab (Comaniciu and Meer, TPAMI 2002).

    Neighbouring pixels share a region if their modes are within half of `color_radius`. A region of
    under `min_area` pixels then joins the neighbour of the nearest mean colour.

    Args:
        images: `(..., 3, H, W)` RGB or one grey channel; uint8, or float in [0, 1].

    Returns:
        int64 `(..., 1, H, W)` on the images' device. Each image's labels count from 0.
    """
    if images.ndim < 3 or images.shape[-3] not in (1, 3):
        raise ValueError(f"images must have shape (..., 3, H, W), got {tuple(images.shape)}")
    if spatial_radius < 1 or color_radius <= 0:
        raise ValueError(f"the radii must be positive, got {spatial_radius} and {color_radius}")
    batch = images.detach().reshape(-1, *images.shape[-3:]).expand(-1, 3, -1, -1)
    regions = torch.empty_like(batch[:, 0], dtype=torch.int64)
    for image, labels in zip(batch, regions, strict=True):
        lab = rgb_to_lab(_unit_range(image))
        modes = mean_shift_filter(lab, spatial_radius, color_radius, _SETTLED, _MAX_STEPS)
        labels.copy_(torch.from_numpy(_label(modes.cpu().numpy(), color_radius / 2, min_area)))
    return regions.reshape(*images.shape[:-3], 1, *images.shape[-2:])


def _unit_range(image: Tensor) -> Tensor:
    if image.dtype == torch.uint8:
        return image.float() / 255
    if not -0.25 <= image.min() <= image.max() <= 2:
        raise ValueError(
            "images must be uint8, or float in [0, 1]; are these 0..255 or normalised?"
        )
    return image.float().clamp(0, 1)


def _label(modes: np.ndarray, tolerance: float, min_area: int) -> np.ndarray:
    """Label `(3, H, W)` modes. Pixels are neighbours if they share a side."""
    height, width = modes.shape[1:]
    pixels = np.arange(height * width, dtype=np.int32).reshape(height, width)
    first = np.concatenate([pixels[:-1].ravel(), pixels[:, :-1].ravel()])
    second = np.concatenate([pixels[1:].ravel(), pixels[:, 1:].ravel()])
    gaps = np.concatenate([np.square(np.diff(modes, axis=axis)).sum(0).ravel() for axis in (1, 2)])
    alike = gaps < tolerance**2
    labels = _components(first[alike], second[alike], pixels.size)
    first, second = labels[first[~alike]], labels[second[~alike]]
    return _absorb_small(labels, first, second, modes.reshape(3, -1), min_area).reshape(
        height, width
    )


def _absorb_small(
    labels: np.ndarray, first: np.ndarray, second: np.ndarray, colors: np.ndarray, min_area: int
) -> np.ndarray:
    """Merge in rounds, all small regions at once. `first` and `second` pair touching labels."""
    source, target = np.concatenate([first, second]), np.concatenate([second, first])
    totals = np.stack([np.bincount(labels), *(np.bincount(labels, channel) for channel in colors)])
    merged = np.arange(totals.shape[1])
    while (open_ := (totals[0, source] < min_area) & (source != target)).any():
        source, target = source[open_], target[open_]
        means = totals[1:] / totals[0]
        gaps = np.square(means[:, source] - means[:, target]).sum(0)
        nearest = np.full(totals.shape[1], np.inf)
        np.minimum.at(nearest, source, gaps)
        chosen = np.flatnonzero(gaps == nearest[source])
        # One neighbour each, or a tie would bridge two large regions.
        chosen = chosen[np.unique(source[chosen], return_index=True)[1]]
        step = _components(source[chosen], target[chosen], totals.shape[1])
        merged, source, target = step[merged], step[source], step[target]
        totals = np.stack([np.bincount(step, row) for row in totals])
    return merged[labels]


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph

    edges = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return csgraph.connected_components(edges, directed=False)[1]
