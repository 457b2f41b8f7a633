"""Harel, Koch and Perona, "Graph-based visual saliency", NIPS 2006."""

from typing import Literal, Unpack

import numpy as np
import torch
from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic import harel
from torchsal.detectors.classic.steps import fit_within
from torchsal.ops.color import mix_channels
from torchsal.ops.constants import constant
from torchsal.ops.contrast import gaussian_contrast
from torchsal.ops.resample import resize

# Added to every cell's degree, so that a constant feature gives the uniform distribution.
_LEAST_DEGREE = 1e-4

# The light that the toolbox's monitor emits at the levels 0, 16, ..., 240 and 255.
# fmt: off
_MONITOR = (
    (.0249, .0262, .0293, .0363, .0566, .0916, .1387, .2064, .2940,
     .3926, .4929, .5768, .6536, .7195, .7935, .8896, 1),
    (.0077, .0091, .0124, .0204, .0444, .0828, .1350, .2073, .2998,
     .4024, .5010, .5900, .6653, .7323, .8024, .8918, 1),
    (.0423, .0435, .0469, .0567, .0835, .1223, .1782, .2529, .3452,
     .4403, .5286, .6064, .6769, .7423, .8165, .9020, 1),
)
# fmt: on
# That light to cone responses, and those to the three axes of DKL colour.
_CONES = np.array(
    [[18.32535, 44.60077, 7.46216], [4.09544, 28.20135, 6.66066], [0.02114, 0.10325, 1.05258]]
)
_L, _M, _S = 34.918539, 19.314797, 0.585611
_AXES = np.array([[1, 1, 0], [1 / _L, -1 / _M, 0], [-1, -1, (_L + _M) / _S]]) @ _CONES
_DKL = tuple(tuple((axis / abs(axis).sum()).tolist()) for axis in _AXES)


class GraphBased(Detector):
    """Graph-based visual saliency: where a random walk over features lingers (Harel et al.).

    `Detector` describes the input, the output and the common keywords.

    Args:
        variant: "authors" has the defaults of Harel's toolbox, made for fixations. "benchmark"
            gives the GB maps of the salient-object benchmarks: sharp, and without a centre bias.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> GraphBased()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    least_pixels = harel.LEAST_PIXELS

    def __init__(
        self, variant: Literal["authors", "benchmark"] = "authors", **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.variant = settings.choice("variant", variant, ("authors", "benchmark"))
        self._gabors = harel.gabor_filters()

    def score(self, images: Tensor) -> Tensor:
        return self._authors(images) if self.variant == "authors" else self._benchmark(images)

    def _authors(self, images: Tensor) -> Tensor:
        size, features = fit_within(images.shape[-2:], 32), []
        for level in harel.intensity_pyramid(images, 5)[2:]:
            rgb, intensity = level.split(3, 1)
            colors = mix_channels(_emitted_light(rgb), _DKL)
            edges = harel.orientations(intensity, self._gabors)
            edges = harel.fade_border(edges, harel.GABOR_RADIUS)
            planes = torch.cat([colors, intensity, edges], 1)
            features.append(resize(planes, size, "bicubic"))
        activations = self._equilibrium(torch.cat(features, 1), cyclic=False)
        total = (activations**1.5).sum(1, keepdim=True)
        return harel.finish(total, 0.02 * 32, images.shape[-2:])

    def _benchmark(self, images: Tensor) -> Tensor:
        size, channels = fit_within(images.shape[-2:], 40), []
        for level in harel.intensity_pyramid(images, 4)[1:]:
            intensity = level[:, 3:]
            edges = harel.orientations(intensity, self._gabors)
            for features in (harel.opponent_colors(level), intensity, edges):
                features = resize(features, size, "bicubic")
                activations = self._equilibrium(features, cyclic=True)
                channels.append(activations.square().mean(1, keepdim=True))
        total = torch.stack(channels).sum(0)
        return resize(total, images.shape[-2:], "bicubic")

    def _equilibrium(self, features: Tensor, cyclic: bool) -> Tensor:
        """Of each map's Markov chain. Its weights are symmetric, so this is the share of degree."""
        degrees = gaussian_contrast(features.flatten(0, 1), 0.15, cyclic)
        degrees = degrees.view(features.shape) + _LEAST_DEGREE
        return degrees / degrees.sum((2, 3), keepdim=True)


def _emitted_light(rgb: Tensor) -> Tensor:
    """Interpolate the monitor's table. Its entry for the 8-bit value v is v - 1."""
    table = constant(sum(_MONITOR, ()), rgb)
    entry = (255 * rgb - 1).clamp_min(0) / 16
    starts = len(_MONITOR[0]) * torch.arange(3, device=rgb.device).view(3, 1, 1)
    below = entry.long() + starts
    return torch.lerp(table[below], table[below + 1], entry.frac())
