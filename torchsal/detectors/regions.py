"""What colour, texture and a network's features say about each superpixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.detectors.features import sample, to_unit_spread
from torchsal.detectors.figure import Regions
from torchsal.ops.constants import constant
from torchsal.ops.descriptors import descriptors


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
    weights = constant(_by_channel(MATERIAL) + _by_channel(SURFACE), centers).view(2, -1)
    positions, *points = descriptors(centers, weights, LEAST_DETAIL, WHITENING, CONTRAST_POWER)
    return Regions(positions, areas.flatten(2), *points)


def _by_channel(weights: Weights) -> tuple[float, ...]:
    lightness, chroma, fine_lightness, fine_chroma, coarse_lightness = weights
    return lightness, chroma, chroma, fine_lightness, fine_chroma, fine_chroma, coarse_lightness


def with_features(regions: Regions, grid: Tensor, attention: Tensor, places: Tensor) -> Regions:
    """Features say what a region is made of and whether it stands out; colour still finds edges.

    The regions lie at these `places` in the `grid`.
    """
    samples = sample(torch.cat([grid, attention.log()], 1), places)
    material = FEATURE_WEIGHT * to_unit_spread(samples[:, :-1])
    return regions._replace(
        material=material,
        surface=torch.cat([regions.surface, material], 1),
        attention=samples[:, -1:] - samples[:, -1:].mean(2, keepdim=True),
    )
