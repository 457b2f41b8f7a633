"""Goferman, Zelnik-Manor and Tal, "Context-aware saliency detection", CVPR 2010, after the
reimplementation of Tsai and Chang."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import (
    centered,
    fade_with,
    fit_within,
    room_for,
    stretch_above,
)
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.nearest import nearest_sum
from torchsal.ops.patches import grid_positions
from torchsal.ops.resample import resize
from torchsal.ops.subspace import leading_subspace

_SIDE = 250
_NEIGHBORS = 64
_POSITION_WEIGHT = 3
_LEAST_SCALE = 20


class _Scale(NamedTuple):
    percent: int
    side: int  # of its patches
    step: int  # between the patches that are scored


# The source scores every pixel, and compares whole patches and not their leading components.
_SCALES = (_Scale(100, 7, 3), _Scale(80, 5, 3), _Scale(50, 3, 2), _Scale(30, 3, 1))
_COMPONENTS = 16
_FOCUS_LEVEL, _FOCUS_MARGIN = 0.8, 0.04
_FOCUS_CELLS = 84


class ContextAware(Detector):
    """Context-aware: patches unlike their best matches, near the foci (Goferman et al.).

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> ContextAware()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    cpu_chunk_pixels = 2**17
    gpu_chunk_pixels = 2**22
    least_pixels = 2**8

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        return fit_within(super().working_size(size), _SIDE)

    def score(self, images: Tensor) -> Tensor:
        size = images.shape[-2:]
        lab = centered(stretch_above(rgb_to_lab(images), 1.0))
        scales = [self._distinctness(lab, *scale) for scale in _SCALES]
        maps = torch.stack([resize(x, size) for x in scales]).mean(0)
        return fade_with(maps, resize(_distances_from_foci(maps), size))

    def _distinctness(self, lab: Tensor, scale: int, side: int, step: int) -> Tensor:
        """The map of one scale, which is 0 where the patch does not fit."""
        planes = self._scaled(lab, scale)
        padded = room_for(planes, side)
        queries, positions = _patches(padded, side, step)
        sources = [
            _patches(room_for(self._scaled(lab, part), side), side, side // 2)
            for part in (scale, scale // 2, scale // 4)
            if part >= _LEAST_SCALE
        ]
        rows = torch.cat([queries, *(patches for patches, _ in sources)], 1)
        if rows.shape[1] > rows.shape[2]:
            rows = leading_subspace(rows, _COMPONENTS)
        queries, candidates = rows[:, : len(positions)], rows[:, len(positions) :]
        places = torch.cat([places for _, places in sources])
        count = min(_NEIGHBORS, len(places))
        total = nearest_sum(queries, candidates, positions, places, count, 2)
        scores = -torch.expm1(total * (-49 / side**2) / count)

        height, width = (length - side + 1 for length in padded.shape[-2:])
        scores = scores.unflatten(1, (1, -1, (width + step - 1) // step))
        scores = resize(scores, (height, width))
        return F.pad(scores, ((planes.shape[-1] - width) // 2,) * 4)

    def _scaled(self, planes: Tensor, percent: int) -> Tensor:
        size = [(length * percent + 99) // 100 for length in planes.shape[-2:]]
        return resize(planes, size)


def _distances_from_foci(maps: Tensor) -> Tensor:
    """How far each cell of a coarse grid lies from those above 80% of the peak.

    With a sharp threshold, rounding error could add a focus and reshape the whole map. So a cell
    that falls short lies above the image plane: by a whole side, if it misses by the margin.
    """
    cell = (max(maps.shape[-2:]) + _FOCUS_CELLS - 1) // _FOCUS_CELLS
    peaks = F.max_pool2d(maps, operator.index(cell), ceil_mode=True)
    shortfall = (_FOCUS_LEVEL - peaks / peaks.amax((2, 3), keepdim=True).clamp_min(1e-12)).relu()
    squares = (shortfall * (max(peaks.shape[-2:]) / _FOCUS_MARGIN)).square()
    for _ in range(2):
        steps = torch.arange(squares.shape[-1], dtype=maps.dtype, device=maps.device)
        squares = (squares[..., None, :] + (steps[:, None] - steps).square()).amin(-1).mT
    return squares.clamp_min(1e-12).sqrt()


def _patches(planes: Tensor, side: int, step: int) -> tuple[Tensor, Tensor]:
    """(B, L, 3·side²) patches `step` apart, and their weighted (L, 2) centres."""
    squares = planes.unfold(2, side, step).unfold(3, side, step).permute(0, 2, 3, 1, 4, 5)
    centers = grid_positions(squares.shape[1], squares.shape[2], planes) * step + side / 2
    return squares.flatten(3).flatten(1, 2), centers * _POSITION_WEIGHT / max(planes.shape[-2:])
