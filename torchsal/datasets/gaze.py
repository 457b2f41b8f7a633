"""Where people looked: from points to counts on pixels, and from those to a density."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchsal.detectors import settings

#: The usual sigma, as a share of the longer side: about a degree in Toronto's and OSIE's viewing.
SIGMA_SHARE = 0.03

_REACH = 15  # sigmas; float32 holds nothing beyond, and denormal numbers are slow


class Gaze(NamedTuple):
    """Where people looked. Both fields are `(1, H, W)`.

    Example:
        >>> fixations, density = torchsal.datasets.Toronto("data/toronto")[0][1]
        >>> int(fixations.sum()), float(density.max())
        (12, 1.0)
    """

    fixations: Tensor
    """The number of fixations on each pixel: uint8, or int32 if they came as points."""
    density: Tensor
    """The blurred fixations, float32, with a peak of 1."""


def gaze_from_points(points: Any, size: Sequence[int], *, sigma: float | None = None) -> Gaze:
    """Count fixations on their pixels, and make their density: the sum of a Gaussian on each.

    Args:
        points: `(N, 2)` x and y, in pixels from the top left corner, as a tensor, array or list.
            Those outside the image, and NaN, are left out.
        size: The image's height and width.
        sigma: In pixels; by default 3% of the longer side.

    Returns:
        Both maps, on the CPU.

    Raises:
        ValueError: The points are not pairs, or `size` or `sigma` is not positive.

    Example:
        >>> gaze = gaze_from_points([(10, 20), (10.5, 20.5), (99, 0)], (48, 64), sigma=3)
        >>> int(gaze.fixations.sum()), float(gaze.density[0, 20, 10])
        (2, 1.0)
    """
    points = points.detach().cpu().double() if isinstance(points, Tensor) else points
    points = np.asarray(points, np.float64)
    if points.size and points.shape[1:] != (2,):
        raise ValueError(f"points must have shape (N, 2), of x and y, got {points.shape}")
    if len(size) != 2:
        raise ValueError(f"size must be (height, width), got {tuple(size)}")
    size = [settings.integer("size", side) for side in size]
    sigma = None if sigma is None else settings.positive("sigma", sigma)
    return with_density(count_points(points.reshape(-1, 2), size), sigma)


def lie_inside(points: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Which of `(N, 2)` x and y are on an image of this height and width."""
    x, y = points.T
    return (x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])


def count_points(points: np.ndarray, size: Sequence[int]) -> Tensor:
    """`(N, 2)` x and y as `(1, H, W)` int32 counts."""
    x, y = points[lie_inside(points, size)].astype(np.int64).T
    counts = np.zeros(size, np.int32)
    np.add.at(counts, (y, x), 1)
    return torch.from_numpy(counts)[None]


def with_density(counts: Tensor, sigma: float | None) -> Gaze:
    """`(1, H, W)` counts, and the sum of a Gaussian on each fixation."""
    plane = counts[0]
    sigma = sigma or SIGMA_SHARE * max(plane.shape)
    rows, columns = (plane.amax(axis).nonzero()[:, 0] for axis in (1, 0))

    def gaussians(size: int, centres: Tensor) -> Tensor:
        distances = (torch.arange(size)[:, None] - centres).double().abs_() / sigma
        return torch.exp(-distances.square() / 2).masked_fill_(distances > _REACH, 0)

    down, across = map(gaussians, plane.shape, (rows, columns))
    density = down @ plane[rows][:, columns].double() @ across.T
    return Gaze(counts, density.div_(density.max().clamp(min=1)).float()[None])
