"""Itti, Koch and Niebur, "A model of saliency-based visual attention for rapid scene analysis",
PAMI 1998, in the variant of Harel's toolbox."""

import operator
from collections.abc import Sequence
from typing import Unpack

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic import harel
from torchsal.detectors.classic.steps import stretch_above
from torchsal.ops.maps import widened
from torchsal.ops.resample import fit, resize

_LEAST_MAP_SIDE = 16
# Squared differences under this are rounding error.
_LEAST_RANGE = 1e-10


class IttiKoch(Detector):
    """Centre-surround differences of colour, intensity and orientation (Itti et al.).

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> IttiKoch()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    least_pixels = harel.LEAST_PIXELS

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self._gabors = harel.gabor_filters()

    def score(self, images: Tensor) -> Tensor:
        longer = max(images.shape[-2:])
        # A plain integer under torch.compile too, since the last blur's taps depend on it.
        side = operator.index(max((longer + 4) // 8, min(longer, _LEAST_MAP_SIDE)))
        size = fit(images.shape[-2:], side)
        # Float64, because one local maximum more or less reweights a whole feature.
        pyramid = harel.intensity_pyramid(widened(images), 6)
        levels = [self._features(level) for level in pyramid[2:]]
        fine, coarse = (
            self._promote(self._center_surround(center, surround, size))
            for center, surround in zip(levels[:2], levels[2:], strict=True)
        )
        channels = [group.sum(1) for group in (fine + coarse).split([2, 1, 4], 1)]
        total = self._promote(torch.stack(channels, 1)).sum(1, keepdim=True)
        return harel.finish(total.to(images.dtype), 0.03 * side, images.shape[-2:])

    def _features(self, level: Tensor) -> Tensor:
        intensity = level[:, 3:]
        edges = harel.fade_border(harel.orientations(intensity, self._gabors), harel.GABOR_RADIUS)
        return torch.cat([harel.opponent_colors(level), intensity, edges], 1)

    def _center_surround(self, center: Tensor, surround: Tensor, size: Sequence[int]) -> Tensor:
        surround = resize(surround, center.shape[-2:], "bicubic")
        return resize((center - surround).square(), size, "bicubic")

    def _promote(self, maps: Tensor) -> Tensor:
        """The operator N, which favours a map with one peak over a map with many."""
        maps = 10 * stretch_above(maps, _LEAST_RANGE)
        # An infinite frame keeps the outermost cells from counting as peaks.
        framed = F.pad(maps.detach(), (1, 1, 1, 1), value=torch.inf)
        above, below = framed[..., :-2, 1:-1], framed[..., 2:, 1:-1]
        left, right = framed[..., 1:-1, :-2], framed[..., 1:-1, 2:]
        peaks = maps >= above.maximum(below).maximum(left).maximum(right).clamp_min(1)
        count = peaks.sum((2, 3), keepdim=True)
        mean = (maps * peaks).sum((2, 3), keepdim=True) / count.clamp_min(1)
        return maps * torch.where(count > 1, (10 - mean).square(), 1 + 99 * count)
