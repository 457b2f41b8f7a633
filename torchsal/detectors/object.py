"""Whole objects, by guided sampling and diffusion over superpixels. See docs/object.md."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import torch
from torch import Tensor, nn

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone, sample, to_unit_spread
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.constants import constant
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.graph import diffusion_matrix, likeness, neighbors, posterior, settle
from torchsal.ops.resample import resize
from torchsal.ops.superpixels import paint, pool, seeds


class Recipe(NamedTuple):
    """The constants that differ with and without features."""

    leak: float  # of the diffusion: the less, the further evidence spreads
    center_sigma: float  # a share of the side
    passes: int  # after the first


class Scale(NamedTuple):
    """The square that an image is brought to, and the superpixels along its side."""

    side: int
    grid: int


class Weights(NamedTuple):
    """Of a superpixel's mean colour, and of the logarithms of its fine and coarse detail."""

    lightness: float
    a: float
    b: float
    fine_lightness: float
    fine_a: float
    fine_b: float
    coarse_lightness: float


class Cut(NamedTuple):
    """The sigmoid that divides figure from ground."""

    threshold: float
    rise: float  # of the threshold, with the map's mean
    steepness: float


ON_COLOR, ON_FEATURES = Recipe(0.01, 0.36, 3), Recipe(0.03, 0.6, 6)

SCALES, FEATURE_SCALE = (Scale(48, 12), Scale(96, 16), Scale(192, 16)), Scale(240, 24)
ROUNDS = 3  # of k-means

MATERIAL = Weights(4.0, 1.6, 1.6, 85.0, 22.0, 22.0, 44.0)  # what a region is made of, in any light
SURFACE = Weights(3.0, 3.0, 3.0, 21.0, 21.0, 21.0, 8.0)  # where one surface ends
LEAST_DETAIL = 0.6
WHITENING, CONTRAST_POWER = 5.5, 0.29
FEATURE_WEIGHT = 1.2
LEAST_LINK = 0.0009

BORDER_WIDTH, BORDER_WEIGHT = 0.02, 8.0  # of the first sample of the ground
REDNESS, ATTENTION = 0.017, 0.25  # their slopes in the log prior
CUT = Cut(threshold=0.35, rise=0.58, steepness=15.0)

_RADIUS = 2  # cells beyond which links are too weak to matter
_FINE, _COARSE = Filter.centered((0.25, 0.5, 0.25)), Filter.gaussian(7, 1.25)


class Regions(NamedTuple):
    """The N = G×G superpixels of each image."""

    positions: Tensor  # (B, 2, N), from the middle of the image, in shares of its side
    areas: Tensor  # (B, 1, N), with mean 1
    material: Tensor  # (B, D, N)
    surface: Tensor  # (B, D, N)
    log_prior: Tensor  # (B, 1, N)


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
        size = images.shape[-2:]

        def lab_and_smooth(side: int) -> tuple[Tensor, Tensor]:
            lab = rgb_to_lab(resize(images, (side, side)))
            return lab, separable_filter(lab, _FINE, _FINE, "reflect")

        side, grid = FEATURE_SCALE if self.features else _scale(size)
        lab, smooth = lab_and_smooth(side)
        centers, areas = superpixels(lab, lab - smooth, grid)
        regions, recipe = describe(centers, areas), ON_COLOR
        if self.features:
            regions, recipe = with_features(regions, *self.features(images)), ON_FEATURES
        figure = separate(regions, diffusion(regions, grid, recipe.leak), recipe)
        if (edge_side := _edge_side(size, side)) > side:
            _, smooth = lab_and_smooth(edge_side)
        return paint(smooth, centers, figure.view_as(areas))


def superpixels(lab: Tensor, fine: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """The superpixels' (B, 9, G, G) offsets, colours and detail, and their (B, 1, G, G) areas."""
    half = (lab.shape[-1] // 2,) * 2
    color, fine = (resize(planes, half) for planes in (lab, fine.abs()))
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
    points = values[:, None] * constant((*MATERIAL, *SURFACE), values).view(2, -1, 1)
    # Lightness is mostly shading, and tells materials apart only as far as colour is lacking.
    points[:, 0, 0] *= (values[:, 1:3].square().sum(1).mean(1, keepdim=True) + 1).rsqrt()
    material, surface = _even_out(points).unbind(1)
    log_prior = REDNESS * values[:, 1:2]
    return Regions(positions.flatten(2), areas.flatten(2), material, surface, log_prior)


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
        log_prior=ATTENTION * (samples[:, -1:] - samples[:, -1:].mean(2, keepdim=True)),
    )


def diffusion(regions: Regions, grid: int, leak: float) -> Tensor:
    """(B, N, N): how far evidence at each region spreads to each other one, along surfaces."""
    areas = regions.areas.view(-1, 1, grid, grid)
    nodes = torch.cat([regions.positions * grid, regions.surface], 1).unflatten(2, (grid, grid))
    steps = (neighbors(nodes, _RADIUS) - nodes[:, :, None, None]).square()
    # The offset keeps the root's gradient finite between equal regions.
    continuity = (steps[:, 2:].sum(1) + 1e-4).sqrt().neg().exp() + LEAST_LINK
    falloff = (steps[:, :2].sum(1) + 1) ** 3
    links = continuity / falloff * _products(areas.sqrt())
    links[:, _RADIUS, _RADIUS] = 0
    # Without this, a textured object would have weak links throughout, and fall apart.
    links = links * _products(links.sum((1, 2))[:, None] ** -0.25)
    return diffusion_matrix(links, leak * areas)


def _products(values: Tensor) -> Tensor:
    """Each of the (B, 1, G, G) values times its neighbours', laid out as links are."""
    return neighbors(values, _RADIUS)[:, 0] * values[:, None]


def separate(regions: Regions, spread: Tensor, recipe: Recipe) -> Tensor:
    """(B, 1, N): how surely each region is figure and not ground."""
    positions, areas = regions.positions, regions.areas
    alike = likeness(regions.material)
    favored = areas * regions.log_prior.exp()
    central = (positions.square().sum(1, keepdim=True) / (-2 * recipe.center_sigma**2)).exp()
    border = areas * (positions.abs().amax(1, keepdim=True) / BORDER_WIDTH).softmax(2)

    samples = _unit(favored * central), BORDER_WEIGHT * _unit(border)
    evidence = central * posterior(alike, *samples)
    for _ in range(recipe.passes):
        figure = settle(spread, evidence, areas, *CUT)
        evidence = posterior(alike, favored * figure, areas - areas * figure)
    return settle(spread, evidence, areas, *CUT)


def _unit(weights: Tensor) -> Tensor:
    return weights / weights.mean(2, keepdim=True)


def _scale(size: Sequence[int]) -> tuple[int, int]:
    """The least of `SCALES` that is about as large as the image."""
    for side, grid in SCALES[:-1]:
        if size[0] * size[1] <= 1.5 * side**2:
            return side, grid
    return SCALES[-1]


def _edge_side(size: Sequence[int], side: int) -> int:
    """The side at which the map is painted: doubled, if the image has the pixels for it."""
    return 2 * side if size[0] * size[1] >= 4 * side**2 else side
