"""Where people look: patches that are improbable in their own image. See docs/gaze.md."""

from typing import Unpack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.filters import Filter, mirror, separable_filter
from torchsal.ops.graph import likeness
from torchsal.ops.maps import centered_gaussian
from torchsal.ops.resample import fit, resize

SIZE = 96  # every image is brought to this square
PATCH, STRIDE = 7, 3
RIDGE = 1e-3  # added to each component's variance, as a share of their mean
BLUR = 0.03  # a share of the side
GAIN = 0.6  # the log density of fixations rises by this for one deviation of the cues
CENTER_SIGMA = 0.25
FEATURE_BANDWIDTH = 0.5  # a share of the features' spread

_MOST_CELLS_A_SIDE = 48  # the cost of a feature grid is quadratic in its cells
_LEAST_VARIANCE = 1e-3  # of Lab values: above float32's rounding


class GazeSaliency(Detector):
    """Where people look: patches that are improbable in their own image.

    `Detector` describes the input, the output and the common keywords.

    Args:
        center_prior: Favour the middle of the image, as viewers do.
        features: A module from (B, 3, H, W) RGB in [0, 1] to a (B, C, h, w) grid, or to a pair of
            that and (B, 1, h, w) attention. The detector keeps a frozen copy.

    Example:
        >>> GazeSaliency(center_prior=False)(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    least_pixels = SIZE**2 * 4

    def __init__(
        self, center_prior: bool = True, features: nn.Module | None = None, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.center_prior = settings.flag("center_prior", center_prior)
        self.features = None if features is None else Backbone(features)

    def score(self, images: Tensor) -> Tensor:
        cues = [patch_surprise(rgb_to_lab(resize(images, (SIZE, SIZE)), backend=self.backend))]
        if self.features is not None:
            grid, attention = self.features(images)
            cues += [feature_rarity(grid), attention.sqrt()]
        total = sum(_standardize(resize(cue.to(images.dtype), (SIZE, SIZE))) for cue in cues)
        blur = Filter.gaussian(2 * round(3 * BLUR * SIZE) + 1, BLUR * SIZE)
        blurred = separable_filter(total, blur, blur, "symmetric", backend=self.backend)
        density = (GAIN * _standardize(blurred)).exp()
        if self.center_prior:
            return density * centered_gaussian((SIZE, SIZE), CENTER_SIGMA, density)
        return density


def patch_surprise(lab: Tensor) -> Tensor:
    """(B, 1, h, w): each patch's Mahalanobis distance from all the patches of its image."""
    # Float64: the variances span six decades, and TF32 must stay out of the products.
    patches = F.unfold(mirror(lab.double(), (PATCH - STRIDE) // 2), PATCH, stride=STRIDE)
    patches = patches - patches.mean(2, keepdim=True)
    covariance = patches @ patches.mT / patches.shape[2]
    variances = covariance.diagonal(dim1=1, dim2=2)
    ridge = RIDGE * (variances.mean(1, keepdim=True) + _LEAST_VARIANCE)
    factor = torch.linalg.cholesky_ex(covariance + torch.diag_embed(ridge.expand_as(variances))).L
    whitened = torch.linalg.solve_triangular(factor, patches, upper=False)
    return torch.linalg.vector_norm(whitened, dim=1).view(-1, 1, SIZE // STRIDE, SIZE // STRIDE)


def feature_rarity(grid: Tensor) -> Tensor:
    """(B, 1, h, w): the negative log density of each cell among the cells of its (B, C, h, w) grid."""
    if max(grid.shape[-2:]) > _MOST_CELLS_A_SIDE:
        grid = resize(grid, fit(grid.shape[-2:], _MOST_CELLS_A_SIDE))
    points = grid.flatten(2).mT.double()
    points = points - points.mean(1, keepdim=True)
    spread = (points.square().sum(2).mean(1) + 1e-6).sqrt().view(-1, 1, 1)
    density = likeness(points / (FEATURE_BANDWIDTH * spread)).mean(2)
    return -density.log().view(-1, 1, *grid.shape[-2:])


def _standardize(maps: Tensor) -> Tensor:
    variance, mean = torch.var_mean(maps, (2, 3), correction=0, keepdim=True)
    return (maps - mean) / (variance + 1e-6).sqrt()
