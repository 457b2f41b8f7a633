"""Whole objects, by guided sampling and diffusion over superpixels. See docs/object.md."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import torch
from torch import Tensor, nn

from torchsal.detectors import backdrops
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone, sample, to_unit_spread
from torchsal.detectors.figure import ON_COLOR, ON_FEATURES, Regions, find_figure
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.constants import constant
from torchsal.ops.edges import apply_to_colors, fit_to_colors
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.resample import reframe, resize
from torchsal.ops.superpixels import paint, pool, seeds


class Scale(NamedTuple):
    """The square that an image is brought to, and the superpixels along its side."""

    side: int
    grid: int


class Weights(NamedTuple):
    """Of a superpixel's mean colour, and of the logarithms of its fine and coarse detail."""

    lightness: float
    chroma: float
    fine_lightness: float
    fine_chroma: float
    coarse_lightness: float


SCALES, FEATURE_SCALE = (Scale(48, 12), Scale(96, 16), Scale(192, 16)), Scale(240, 24)
ROUNDS = 3  # of k-means

MATERIAL, SURFACE = Weights(4.3, 0.99, 77.0, 9.8, 18.0), Weights(2.6, 3.3, 60.0, 6.9, 12.0)
LEAST_DETAIL = 1.4
WHITENING, CONTRAST_POWER = 4.6, 0.29
FEATURE_WEIGHT = 1.2

EDGE_WINDOW = Filter.centered((0.25, 0.5, 0.25))  # in which the map is fitted to the colours
EDGE_STEP = 0.05  # of the image's peak: a smaller step in colour is hardly an edge
# Levels under CLEAR become 0. Those from SOLID to FULL keep their order, between OPAQUE and 1.
CLEAR, SOLID, FULL, OPAQUE = 0.32, 0.6, 0.98, 0.96

_DARKEST = 0.05  # no image is brightened further than one with this peak
_FINE, _COARSE = Filter.centered((0.25, 0.5, 0.25)), Filter.gaussian(7, 1.25)


class ObjectSaliency(Detector):
    """Whole objects with clean edges, from colour and texture alone.

    `Detector` describes the input, the output and the common keywords.

    Args:
        features: A module from (B, 3, H, W) RGB in [0, 1] to a (B, C, h, w) grid, or to a pair of
            that and (B, 1, h, w) attention. The detector keeps a frozen copy.

    Raises:
        TypeError: `features` is not a module.
        ValueError: A setting is bad, or `features` returns another shape.

    Example:
        >>> ObjectSaliency()(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    least_pixels = 2**15

    def __init__(self, features: nn.Module | None = None, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.features = None if features is None else Backbone(features)
        if self.features:
            self.least_pixels = Backbone.least_pixels

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        size = super().working_size(size)
        return size if self.features else (_edge_side(size, _scale(size)[0]),) * 2

    def score(self, images: Tensor) -> Tensor:
        side, grid = FEATURE_SCALE if self.features else _scale(images.shape[-2:])
        edge_side = _edge_side(images.shape[-2:], side)
        square = resize(images, (edge_side, edge_side))
        if (boxes := backdrops.picture_boxes(resize(square, (side, side)))) is not None:
            square = reframe(square, boxes)
            images = reframe(images, boxes) if self.features else square
        gain = 1 / _peak(square)

        def lab_and_smooth(side: int) -> tuple[Tensor, Tensor]:
            lab = rgb_to_lab(gain * resize(square, (side, side)))
            return lab, separable_filter(lab, _FINE, _FINE, "reflect")

        lab, smooth = lab_and_smooth(side)
        detail = (lab - smooth).abs()
        centers, areas = superpixels(lab, detail, grid)
        regions, recipe = describe(centers, areas), ON_COLOR
        if self.features:
            features = self.features((gain * images).clamp(max=1))
            regions, recipe = with_features(regions, *features), ON_FEATURES
        figure = find_figure(regions, recipe).view_as(areas)

        fine, fine_smooth = (lab, smooth) if edge_side == side else lab_and_smooth(edge_side)
        maps = paint(fine_smooth, centers, figure)
        maps = backdrops.with_scattered_things(maps, lab, smooth, detail)
        if plain := backdrops.plain_ground(fine):
            is_plain, subject = plain
            if self.features:  # They choose among the things on that ground.
                subject = subject * backdrops.touching(subject, maps, grid)
            maps = torch.where(is_plain, subject, maps)
        return maps if boxes is None else backdrops.put_back(maps, boxes)

    def _enlarge(self, scores: Tensor, working: Tensor, images: Tensor) -> Tensor:
        guide = resize(working, scores.shape[-2:])
        fit = fit_to_colors(scores, guide, EDGE_WINDOW, EDGE_STEP)
        gain = OPAQUE / (SOLID - CLEAR)
        offset = constant((0, 0, 0, -gain * CLEAR), fit).view(4, 1, 1)
        return apply_to_colors(offset.add(fit, alpha=gain), images, OPAQUE, gain * (FULL - CLEAR))


def _peak(images: Tensor) -> Tensor:
    """(B, 1, 1, 1): the brightest part of each square image, which exposure scales."""
    return resize(images, (48, 48)).amax((1, 2, 3), keepdim=True).clamp(min=_DARKEST)


def superpixels(lab: Tensor, detail: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """The superpixels' (B, 9, G, G) offsets, colours and detail, and their (B, 1, G, G) areas."""
    half = (lab.shape[-1] // 2,) * 2
    color, fine = (resize(planes, half) for planes in (lab, detail))
    lightness = color[:, :1]
    coarse = lightness - separable_filter(lightness, _COARSE, _COARSE, "reflect")
    centers = seeds(color, grid)
    for _ in range(ROUNDS - 1):
        centers, _ = pool(color, centers)
    return pool(torch.cat([color, fine, coarse.abs()], 1), centers)


def describe(centers: Tensor, areas: Tensor) -> Regions:
    """What colour and texture say about each superpixel."""
    grid = centers.shape[-1]
    middles = torch.arange((1 - grid) / 2, grid / 2, dtype=areas.dtype, device=areas.device)
    offsets, color, detail = centers.split([2, 3, 4], 1)
    positions = (torch.stack(torch.meshgrid(middles, middles, indexing="ij")) + offsets) / grid
    values = torch.cat([color, (detail + LEAST_DETAIL).log()], 1).flatten(2)
    values = values - values.mean(2, keepdim=True)
    weights = [weight for row in (MATERIAL, SURFACE) for weight in _by_channel(row)]
    points = values[:, None] * constant(weights, values).view(2, -1, 1)
    # Lightness is mostly shading, and tells materials apart only as far as colour is lacking.
    points[:, 0, 0] *= (values[:, 1:3].square().sum(1).mean(1, keepdim=True) + 1).rsqrt()
    material, surface = _even_out(points).unbind(1)
    return Regions(positions.flatten(2), areas.flatten(2), material, surface)


def _by_channel(weights: Weights) -> tuple[float, ...]:
    lightness, chroma, fine_lightness, fine_chroma, coarse_lightness = weights
    return lightness, chroma, chroma, fine_lightness, fine_chroma, fine_chroma, coarse_lightness


def _even_out(points: Tensor) -> Tensor:
    """Shrink centred (..., D, N) points part of the way to an equal spread along every axis, and
    part of the way to an equal spread in every image."""
    exact = points.double()
    covariance = exact @ exact.mT / exact.shape[-1]
    identity = torch.eye(exact.shape[-2], dtype=exact.dtype, device=exact.device)
    shape = covariance / ((covariance * identity).sum((-2, -1), keepdim=True) + 1e-3)
    factor = torch.linalg.cholesky_ex(identity.add(shape, alpha=WHITENING)).L
    points = (torch.linalg.solve_triangular(factor, identity, upper=False) @ exact).to(points.dtype)
    variance = points.square().sum((-2, -1), keepdim=True) / points.shape[-1]
    return points * (variance + 1) ** -CONTRAST_POWER


def with_features(regions: Regions, grid: Tensor, attention: Tensor) -> Regions:
    """Features say what a region is made of and whether it stands out; colour still finds edges."""
    samples = sample(torch.cat([grid, attention.log()], 1), regions.positions)
    material = FEATURE_WEIGHT * to_unit_spread(samples[:, :-1])
    return regions._replace(
        material=material,
        surface=torch.cat([regions.surface, material], 1),
        attention=samples[:, -1:] - samples[:, -1:].mean(2, keepdim=True),
    )


def _scale(size: Sequence[int]) -> tuple[int, int]:
    """The least of `SCALES` that is about as large as the image."""
    for side, grid in SCALES[:-1]:
        if size[0] * size[1] <= 1.5 * side**2:
            return side, grid
    return SCALES[-1]


def _edge_side(size: Sequence[int], side: int) -> int:
    """The side at which the map is painted: doubled, if the image has the pixels for it."""
    return 2 * side if size[0] * size[1] >= 4 * side**2 else side
