"""What colour, texture and a network's features say about each superpixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.detectors.features import sample, to_unit_spread
from torchsal.detectors.figure import Regions
from torchsal.ops.constants import constant
from torchsal.ops.linalg import product, whitener


class Weights(NamedTuple):
    """Of a superpixel's mean colour, and of the logarithms of its fine and coarse detail."""

    lightness: float
    chroma: float
    fine_lightness: float
    fine_chroma: float
    coarse_lightness: float


MATERIAL, SURFACE = Weights(4.3, 0.99, 77.0, 9.8, 18.0), Weights(2.6, 3.3, 60.0, 6.9, 12.0)
LEAST_DETAIL = 1.4
WHITENING, CONTRAST_POWER = 4.6, 0.29
FEATURE_WEIGHT = 1.2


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
    covariance = product(points, points.mT) / points.shape[-1]
    identity = torch.eye(points.shape[-2], dtype=points.dtype, device=points.device)
    shape = covariance / ((covariance * identity).sum((-2, -1), keepdim=True) + 1e-3)
    points = product(whitener(identity.add(shape, alpha=WHITENING), 20), points)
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
