"""Where people look: improbable patches, small closed shapes and corners. See docs/gaze.md."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Unpack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone, to_unit_spread
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.constants import constant
from torchsal.ops.filters import Filter, mirror, separable_filter
from torchsal.ops.graph import likeness
from torchsal.ops.linalg import product, whitener
from torchsal.ops.maps import centered_gaussian
from torchsal.ops.overlapping import patch_columns
from torchsal.ops.resample import resize


class Scale(NamedTuple):
    """The squares that an image is brought to, for patches and for rarity, and those patches."""

    side: int
    look_side: int
    patch: int
    stride: int


USUAL, SMALL = Scale(96, 24, 7, 3), Scale(32, 8, 4, 2)
CHROMA_KNEE = 10.0  # beyond this, chroma counts by its square root
RIDGE = 1e-3  # added to each component's variance, as a share of their mean
TEXTURE = 10.0  # what a deviation of patch surprise or corners counts for, in units of Lab
LOOK_BANDWIDTH, FEATURE_BANDWIDTH = 0.25, 0.7  # shares of the points' spread
RING = 0.042  # the sigma of the window in which edges close, as a share of the side
EDGE_STEP = 5.0  # in lightness: an edge much stronger than this counts no more
WEIGHTS = (1.0, 0.45, 0.55, -0.4, 0.5)  # of patch surprise, corners, closure, lines and rarity
FEATURE_WEIGHT = 1.3  # of the features' rarity
BLUR, CENTER_SIGMA = 0.032, 0.23  # shares of the side
GAIN, FEATURE_GAIN = 0.95, 1.15  # the rise in log density for one deviation of the cues

_LEAST_VARIANCE = 1e-3  # of Lab values: above float32's rounding
_LEAST_CORNER, _LEAST_LINE = 0.1, 1.0  # which keep the gradients of roots finite
_BLURS = {
    side: Filter.gaussian(2 * round(3 * BLUR * side) + 1, BLUR * side)
    for side, *_ in (USUAL, SMALL)
}


def _ring_filters(cells: int) -> list[Filter]:
    """A Gaussian window times 1, x and x²."""
    reach = math.ceil(3 * RING * cells)
    offsets = [step / (RING * cells) for step in range(-reach, reach + 1)]
    return [Filter.centered([x**n * math.exp(-x * x / 2) for x in offsets]) for n in range(3)]


_RINGS = {side // stride: _ring_filters(side // stride) for side, _, _, stride in (USUAL, SMALL)}


class GazeSaliency(Detector):
    """Where people look: patches that are improbable in their own image, and small closed shapes.

    `Detector` describes the input, the output and the common keywords.

    Args:
        center_prior: Favour the middle of the image, as viewers do.
        features: A module from (B, 3, H, W) RGB in [0, 1] to a (B, C, h, w) grid, to a pair of
            that and (B, 1, h, w) attention, or to a list of grids, such as a timm `features_only`
            model. The detector keeps a frozen copy.

    Raises:
        TypeError: `features` is not a module.
        ValueError: A setting is bad, or `features` returns another shape.

    Example:
        >>> GazeSaliency(center_prior=False)(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    capabilities = Detector.capabilities | {"onnx"}

    #: That of the features' attention among the cues.
    attention_weight: ClassVar[float] = 1.0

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
        side, look_side, patch, stride = USUAL if self.features else _scale(images.shape[-2:])

        grid, whole = (side // stride,) * 2, (side, side)
        color = compress_chroma(rgb_to_lab(resize(images, whole)))
        edges = edge_moments(color[:, :1], grid)
        local = _standardize(patch_surprise(color, patch, stride), corners(edges))
        looks = [resize(planes, (look_side,) * 2) for planes in (color, TEXTURE * local)]
        rare = resize(rarity(torch.cat(looks, 1), LOOK_BANDWIDTH), grid)
        cues = torch.cat([local, _standardize(closure(edges), lines(edges), rare)], 1)
        total = resize(_weighted_sum(cues, WEIGHTS), whole)
        if self.features:
            features, attention = self.features(images)
            cues = _standardize(rarity(features, FEATURE_BANDWIDTH), attention.log())
            weights = FEATURE_WEIGHT, self.attention_weight
            total = total + resize(_weighted_sum(cues, weights), whole)
        blurred = separable_filter(total, _BLURS[side], _BLURS[side], "symmetric")
        density = ((FEATURE_GAIN if self.features else GAIN) * _standardize(blurred)).exp()
        if self.center_prior:
            return density * centered_gaussian(whole, CENTER_SIGMA, density)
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


def rarity(grid: Tensor, bandwidth: float) -> Tensor:
    """(B, 1, h, w): the negative log density of each cell among those of its (B, C, h, w) grid."""
    density = likeness(to_unit_spread(grid.flatten(2)) / bandwidth).mean(2)
    return -density.log().view(-1, 1, *grid.shape[-2:])


def edge_moments(lightness: Tensor, grid: Sequence[int]) -> Sequence[Tensor]:
    """The structure tensor of each cell: means of f², r² and f r, each (B, 1, h, w), for the steps
    f along the falling diagonal and r across it."""
    falling = lightness[..., 1:, 1:] - lightness[..., :-1, :-1]
    rising = lightness[..., 1:, :-1] - lightness[..., :-1, 1:]
    products = torch.cat([falling * falling, rising * rising, falling * rising], 1)
    return resize(products, grid).split(1, 1)


def closure(edges: Sequence[Tensor]) -> Tensor:
    """How far the edges near each cell run around it, as a head's do, and not towards it.

    An edge at (x, y) from the cell, whose normal has the angle a, adds (x² - y²) cos 2a + 2 x y
    sin 2a. Along a straight line much of that cancels.
    """
    falling, rising, both = edges
    energy = falling + rising + EDGE_STEP**2
    cosine, sine = -both / energy, (falling - rising) / energy  # The cosine is halved.
    window, linear, square = _RINGS[int(energy.shape[-1])]
    return (
        separable_filter(cosine, window, square, "zeros")
        - separable_filter(cosine, square, window, "zeros")
        + separable_filter(sine, linear, linear, "zeros")
    )


def corners(edges: Sequence[Tensor]) -> Tensor:
    """How strong each cell's edges are in their weaker direction: Noble's measure, compressed."""
    falling, rising, both = edges
    determinant = (falling * rising).addcmul(both, both, value=-1)
    return (determinant / (falling + rising + EDGE_STEP**2) + _LEAST_CORNER).sqrt().sqrt()


def lines(edges: Sequence[Tensor]) -> Tensor:
    """How far each cell's edges share one direction: its eigenvalues' difference, compressed."""
    falling, rising, both = edges
    return ((falling - rising).square().addcmul(both, both, value=4) + _LEAST_LINE).sqrt().sqrt()


def _standardize(*cues: Tensor) -> Tensor:
    """(B, 1, h, w) planes as the channels of one tensor, each with mean 0 and deviation 1."""
    planes = torch.cat(cues, 1)
    return F.layer_norm(planes, planes.shape[2:], eps=1e-6)


def _weighted_sum(cues: Tensor, weights: Sequence[float]) -> Tensor:
    return (cues * constant(weights, cues).view(-1, 1, 1)).sum(1, keepdim=True)


def _scale(size: Sequence[int]) -> Scale:
    return SMALL if size[0] * size[1] <= 1.5 * SMALL.side**2 else USUAL
