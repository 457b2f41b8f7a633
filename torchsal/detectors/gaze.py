"""Where people look: patches that are improbable in their own image. See docs/gaze.md."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone, to_unit_spread
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.filters import Filter, mirror, separable_filter
from torchsal.ops.graph import likeness
from torchsal.ops.linalg import product, whitener
from torchsal.ops.maps import centered_gaussian
from torchsal.ops.overlapping import patch_columns
from torchsal.ops.resample import resize


class Scale(NamedTuple):
    """The squares that an image is brought to, for patches and for colours, and those patches."""

    side: int
    color_side: int
    patch: int
    stride: int


USUAL, SMALL = Scale(96, 24, 7, 3), Scale(32, 8, 4, 2)
CHROMA_KNEE = 10.0  # beyond this, chroma counts by its square root
RIDGE = 1e-3  # added to each component's variance, as a share of their mean
BANDWIDTH = 0.7  # a share of the points' spread
COLOR_WEIGHT = 0.25  # every other cue has weight 1
BLUR, CENTER_SIGMA = 0.03, 0.23  # shares of the side
GAIN = 0.8  # the log density of fixations rises by this for one deviation of the cues

_LEAST_VARIANCE = 1e-3  # of Lab values: above float32's rounding
_BLURS = {
    side: Filter.gaussian(2 * round(3 * BLUR * side) + 1, BLUR * side)
    for side, *_ in (USUAL, SMALL)
}


class GazeSaliency(Detector):
    """Where people look: patches that are improbable in their own image.

    `Detector` describes the input, the output and the common keywords.

    Args:
        center_prior: Favour the middle of the image, as viewers do.
        features: A module from (B, 3, H, W) RGB in [0, 1] to a (B, C, h, w) grid, or to a pair of
            that and (B, 1, h, w) attention. The detector keeps a frozen copy.

    Raises:
        TypeError: `features` is not a module.
        ValueError: A setting is bad, or `features` returns another shape.

    Example:
        >>> GazeSaliency(center_prior=False)(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    capabilities = Detector.capabilities | {"onnx"}

    def __init__(
        self, center_prior: bool = True, features: nn.Module | None = None, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.center_prior = settings.flag("center_prior", center_prior)
        self.features = None if features is None else Backbone(features)

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        return super().working_size(size) if self.features else (_scale(size).side,) * 2

    def footprint(self, size: Sequence[int]) -> int:
        least = Backbone.least_pixels if self.features else 7 * _scale(size).side ** 2
        return max(super().footprint(size), least)

    def score(self, images: Tensor) -> Tensor:
        side, color_side, patch, stride = USUAL if self.features else _scale(images.shape[-2:])

        def cue(planes: Tensor) -> Tensor:
            return _standardize(resize(planes, (side, side)))

        color = compress_chroma(rgb_to_lab(resize(images, (side, side))))
        total = cue(patch_surprise(color, patch, stride))
        total = total.add(cue(rarity(resize(color, (color_side,) * 2))), alpha=COLOR_WEIGHT)
        if self.features:
            grid, attention = self.features(images)
            total = total + cue(rarity(grid)) + cue(attention.log())
        blurred = separable_filter(total, _BLURS[side], _BLURS[side], "symmetric")
        density = (GAIN * _standardize(blurred)).exp()
        if self.center_prior:
            return density * centered_gaussian((side, side), CENTER_SIGMA, density)
        return density


def compress_chroma(lab: Tensor) -> Tensor:
    """Lab with strong colours drawn in: a step between two of them is harder to see."""
    lightness, chroma = lab.split([1, 2], 1)
    red, yellow = chroma.split(1, 1)
    gain = (red.square().addcmul(yellow, yellow) / CHROMA_KNEE**2 + 1).sqrt().rsqrt()
    return torch.cat([lightness, chroma * gain], 1)


def patch_surprise(planes: Tensor, size: int, stride: int) -> Tensor:
    """(B, 1, h, w): each patch's Mahalanobis distance from all the patches of its image."""
    padded = mirror(planes, (size - stride) // 2)
    patches = patch_columns(padded, size, stride)
    covariance = product(patches, patches.mT) / patches.shape[2]
    identity = torch.eye(patches.shape[1], dtype=planes.dtype, device=planes.device)
    variance = (covariance * identity).sum((1, 2), keepdim=True) / patches.shape[1]
    covariance = covariance.addcmul(variance + _LEAST_VARIANCE, identity, value=RIDGE)
    whitened = product(whitener(covariance), patches)
    # The offset keeps the root's gradient finite on a flat image.
    lengths = ((whitened * whitened).sum(1, keepdim=True) + 1e-12).sqrt()
    return lengths.unflatten(2, ((padded.shape[2] - size) // stride + 1, -1))


def rarity(grid: Tensor) -> Tensor:
    """(B, 1, h, w): the negative log density of each cell among those of its (B, C, h, w) grid."""
    density = likeness(to_unit_spread(grid.flatten(2)) / BANDWIDTH).mean(2)
    return -density.log().view(-1, 1, *grid.shape[-2:])


def _standardize(maps: Tensor) -> Tensor:
    return F.layer_norm(maps, maps.shape[2:], eps=1e-6)


def _scale(size: Sequence[int]) -> Scale:
    return SMALL if size[0] * size[1] <= 1.5 * SMALL.side**2 else USUAL
