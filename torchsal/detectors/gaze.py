"""Where people look: patches that are improbable in their own image. See docs/gaze.md."""

from collections.abc import Sequence
from typing import Unpack

import torch
from torch import Tensor, nn

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone, to_unit_spread
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.filters import Filter, mirror, separable_filter
from torchsal.ops.graph import likeness
from torchsal.ops.maps import centered_gaussian
from torchsal.ops.resample import resize

SIZE, COLOR_GRID = 96, 24  # the squares that an image is brought to, for patches and for colours
PATCH, STRIDE = 7, 3
CHROMA_KNEE = 10.0  # beyond this, chroma counts by its square root
RIDGE = 1e-3  # added to each component's variance, as a share of their mean
BANDWIDTH = 0.7  # a share of the points' spread
COLOR_WEIGHT = 0.25  # every other cue has weight 1
BLUR, CENTER_SIGMA = 0.03, 0.23  # shares of the side
GAIN = 0.8  # the log density of fixations rises by this for one deviation of the cues

_LEAST_VARIANCE = 1e-3  # of Lab values: above float32's rounding
_BLUR = Filter.gaussian(2 * round(3 * BLUR * SIZE) + 1, BLUR * SIZE)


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

    least_pixels = 2**16

    def __init__(
        self, center_prior: bool = True, features: nn.Module | None = None, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.center_prior = settings.flag("center_prior", center_prior)
        self.features = None if features is None else Backbone(features)
        if self.features:
            self.least_pixels = Backbone.least_pixels

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        return super().working_size(size) if self.features else (SIZE, SIZE)

    def score(self, images: Tensor) -> Tensor:
        def square(planes: Tensor, side: int = SIZE) -> Tensor:
            return resize(planes, (side, side))

        def cue(planes: Tensor) -> Tensor:
            return _standardize(square(planes))

        color = compress_chroma(rgb_to_lab(square(images)))
        total = cue(patch_surprise(color))
        total = total + COLOR_WEIGHT * cue(rarity(square(color, COLOR_GRID)))
        if self.features:
            grid, attention = self.features(images)
            total = total + cue(rarity(grid)) + cue(attention.log())
        blurred = separable_filter(total, _BLUR, _BLUR, "symmetric")
        density = (GAIN * _standardize(blurred)).exp()
        if self.center_prior:
            return density * centered_gaussian((SIZE, SIZE), CENTER_SIGMA, density)
        return density


def compress_chroma(lab: Tensor) -> Tensor:
    """Lab with strong colours drawn in: a step between two of them is harder to see."""
    lightness, chroma = lab.split([1, 2], 1)
    gain = (1 + chroma.square().sum(1, keepdim=True) / CHROMA_KNEE**2) ** -0.25
    return torch.cat([lightness, chroma * gain], 1)


def patch_surprise(planes: Tensor) -> Tensor:
    """(B, 1, h, w): each patch's Mahalanobis distance from all the patches of its image."""
    # Float64: the variances span six decades, and TF32 must stay out of the products.
    padded = mirror(planes.double(), (PATCH - STRIDE) // 2)
    windows = padded.unfold(2, PATCH, STRIDE).unfold(3, PATCH, STRIDE).permute(0, 2, 3, 1, 4, 5)
    patches = windows.flatten(3).flatten(1, 2)
    patches = patches - patches.mean(1, keepdim=True)
    covariance = patches.mT @ patches / patches.shape[1]
    variances = covariance.diagonal(dim1=1, dim2=2)
    ridge = RIDGE * (variances.mean(1, keepdim=True) + _LEAST_VARIANCE)
    factor = torch.linalg.cholesky_ex(covariance + torch.diag_embed(ridge.expand_as(variances))).L
    whitened = torch.linalg.solve_triangular(factor, patches.mT, upper=False)
    return (
        torch.linalg.vector_norm(whitened, dim=1).view(-1, 1, *windows.shape[1:3]).to(planes.dtype)
    )


def rarity(grid: Tensor) -> Tensor:
    """(B, 1, h, w): the negative log density of each cell among those of its (B, C, h, w) grid."""
    density = likeness(to_unit_spread(grid.flatten(2)) / BANDWIDTH).mean(2)
    return -density.log().view(-1, 1, *grid.shape[-2:])


def _standardize(maps: Tensor) -> Tensor:
    centered = maps - maps.mean((2, 3), keepdim=True)
    return centered * (centered.square().mean((2, 3), keepdim=True) + 1e-6).rsqrt()
