"""Goferman, Zelnik-Manor and Tal, "Context-aware saliency detection", CVPR 2010, after the
reimplementation of Tsai and Chang."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import centered, fit_within, focus, room_for, stretch_above
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.nearest import nearest_sum
from torchsal.ops.patches import grid_positions
from torchsal.ops.pca import leading_components
from torchsal.ops.resample import resize

_SIDE = 250
_NEIGHBORS = 64
_POSITION_WEIGHT = 3
_LEAST_SCALE = 20
# Each scale in per cent, the side of its patches, and the step between the patches that are scored.
# The source scores every pixel, and compares whole patches and not their leading components.
_SCALES = ((100, 7, 3), (80, 5, 3), (50, 3, 2), (30, 3, 1))
_COMPONENTS = 16


class ContextAware(Detector):
    """Context-aware: patches unlike their best matches, near the foci (Goferman et al.)."""

    cpu_chunk_pixels = 2**17
    gpu_chunk_pixels = 2**22

    def score(self, images: Tensor) -> Tensor:
        size = fit_within(images.shape[-2:], _SIDE)
        lab = rgb_to_lab(resize(images, size), backend=self.backend)
        lab = centered(stretch_above(lab, 1.0))
        maps = [resize(self._distinctness(lab, *scale), size) for scale in _SCALES]
        return focus(torch.stack(maps).mean(0))

    def _distinctness(self, lab: Tensor, scale: int, side: int, step: int) -> Tensor:
        """The map of one scale, which is 0 where the patch does not fit."""
        planes = _scaled(lab, scale)
        padded = room_for(planes, side)
        queries, positions = _patches(padded, side, step)
        sources = [
            _patches(room_for(_scaled(lab, part), side), side, side // 2)
            for part in (scale, scale // 2, scale // 4)
            if part >= _LEAST_SCALE
        ]
        rows = torch.cat([queries, *(patches for patches, _ in sources)], 1)
        rows = leading_components(rows, min(_COMPONENTS, rows.shape[1]), backend=self.backend)
        queries, candidates = rows[:, : len(positions)], rows[:, len(positions) :]
        places = torch.cat([places for _, places in sources])
        count = min(_NEIGHBORS, len(places))
        total = nearest_sum(queries, candidates, positions, places, count, 2, backend=self.backend)
        scores = -torch.expm1(total * (-49 / side**2) / count)

        height, width = (length - side + 1 for length in padded.shape[-2:])
        scores = resize(scores.unflatten(1, (1, -1, (width + step - 1) // step)), (height, width))
        return F.pad(scores, ((planes.shape[-1] - width) // 2,) * 4)


def _scaled(planes: Tensor, percent: int) -> Tensor:
    return resize(planes, [(length * percent + 99) // 100 for length in planes.shape[-2:]])


def _patches(planes: Tensor, side: int, step: int) -> tuple[Tensor, Tensor]:
    """(B, L, 3·side²) patches `step` apart, and their weighted (L, 2) centres."""
    squares = planes.unfold(2, side, step).unfold(3, side, step).permute(0, 2, 3, 1, 4, 5)
    centers = grid_positions(squares.shape[1], squares.shape[2], planes) * step + side / 2
    return squares.flatten(3).flatten(1, 2), centers * _POSITION_WEIGHT / max(planes.shape[-2:])
