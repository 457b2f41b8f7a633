"""Whole objects, by guided sampling and diffusion over superpixels. See docs/object.md."""

from typing import NamedTuple, Unpack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.graph import diffuse, diffusion_factor, likeness, squared_distances
from torchsal.ops.maps import stretch
from torchsal.ops.resample import resize
from torchsal.ops.superpixels import paint, pool, soft_superpixels

# Lengths are shares of the image's side, and colour differences are in Lab units.
SIZE = 192  # every image is brought to this square
GRID, FEATURE_GRID = 16, 24  # superpixels a side
COLOR_STEP, CELL_STEP = 7.0, 0.4  # differences that part two superpixels, in colour and in cells

DESCRIPTOR_WEIGHTS = (0.8, 1, 1, 15, 15, 15, 8, 8)  # Lab, its log detail, L's log slopes
LEAST_TEXTURE = 0.4
BANDWIDTH = 0.42  # times the descriptors' spread to the power 0.7

CENTER_SIGMA = 0.3
BORDER, MARGIN = 0.015, 0.06  # widths of the background's two bands
BORDER_WEIGHT = 5.0

REACH, LEAST_LIKENESS = 0.12, 0.0023  # of the links
LEAK, BORDER_LEAK = 0.0055, 0.04
PASSES = 3
STEEPNESS = 15.0

_SMOOTH = Filter.centered((0.25, 0.5, 0.25))
_SLOPE, _KEEP = Filter.centered((-0.5, 0.0, 0.5)), Filter.centered((1.0,))


class Regions(NamedTuple):
    """The N superpixels of each image, in float64."""

    descriptors: Tensor  # (B, N, D), centred, in bandwidths
    positions: Tensor  # (B, N, 2), from the middle of the image
    areas: Tensor  # (B, N), with mean 1
    border: Tensor  # (B, N): each one's part of the border band, with mean 1


class ObjectSaliency(Detector):
    """Whole objects with clean edges, from colour and texture alone.

    `Detector` describes the input, the output and the common keywords.

    Args:
        features: A module from (B, 3, H, W) RGB in [0, 1] to a (B, C, h, w) grid, or to a pair of
            that and (B, 1, h, w) attention. The detector keeps a frozen copy.

    Example:
        >>> ObjectSaliency()(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    least_pixels = SIZE**2 * 2

    def __init__(self, features: nn.Module | None = None, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.features = None if features is None else Backbone(features)

    def score(self, images: Tensor) -> Tensor:
        grid = GRID if self.features is None else FEATURE_GRID
        memberships, regions = self._regions(resize(images, (SIZE, SIZE)), grid)
        guide = (regions.positions.square().sum(2) / (-2 * CENTER_SIGMA**2)).exp()
        if self.features is not None:
            cells = resize(torch.cat(self.features(images), 1).to(images.dtype), (grid, grid))
            means, _ = pool(F.avg_pool2d(memberships, SIZE // grid), cells, grid, backend=self.backend)
            means = means.flatten(2).mT.double()
            f = means[..., :-1] - means[..., :-1].mean(1, keepdim=True)
            f = f / (f.square().sum(2).mean(1) + 1e-6).sqrt().view(-1, 1, 1)
            regions = regions._replace(descriptors=torch.cat([0.7 * regions.descriptors, 2.7 * f], 2))
            guide = guide * means[..., -1].sqrt()
        figure = separate(regions, guide).to(images.dtype).view(-1, 1, grid, grid)
        return paint(memberships, figure, backend=self.backend)

    def _regions(self, images: Tensor, grid: int) -> tuple[Tensor, Regions]:
        """The memberships of `grid`×`grid` soft superpixels, and what is known of each."""
        backend = self.backend
        lab = rgb_to_lab(images, backend=backend)
        steps = (torch.arange(SIZE, dtype=lab.dtype, device=lab.device) + 0.5) / SIZE - 0.5
        positions = torch.stack(torch.meshgrid(steps, steps, indexing="ij"))
        border = ((positions.abs().amax(0, keepdim=True) - 0.5) / BORDER).exp()
        positions, border = (x.expand(len(lab), -1, -1, -1) for x in (positions, border))
        space = torch.cat([lab / COLOR_STEP, positions * (grid / CELL_STEP)], 1)
        memberships = soft_superpixels(space, grid, 3, backend=backend)

        detail = lab - separable_filter(lab, _SMOOTH, _SMOOTH, "reflect", backend=backend)
        down = separable_filter(lab[:, :1], _SLOPE, _KEEP, "reflect", backend=backend)
        across = separable_filter(lab[:, :1], _KEEP, _SLOPE, "reflect", backend=backend)
        planes = torch.cat([lab, detail.abs(), down.abs(), across.abs(), positions, border], 1)
        means, areas = pool(memberships, planes, grid, backend=backend)
        color, texture, positions, border = means.flatten(2).mT.double().split([3, 5, 2, 1], 2)
        areas = areas.flatten(1).double()

        descriptors = torch.cat([color, (texture + LEAST_TEXTURE).log()], 2)
        descriptors = descriptors * descriptors.new_tensor(DESCRIPTOR_WEIGHTS)
        descriptors = descriptors - descriptors.mean(1, keepdim=True)
        spread = (descriptors.square().sum(2).mean(1) + 1).sqrt().view(-1, 1, 1)
        descriptors = descriptors / (BANDWIDTH * spread**0.7)
        return memberships, Regions(descriptors, positions, areas, _unit_mean(border[..., 0] * areas))


def separate(regions: Regions, guide: Tensor) -> Tensor:
    """(B, N): how surely each region is figure and not ground, given a first (B, N) guess."""
    descriptors, positions, areas, border = regions
    alike = likeness(descriptors)
    sizes = areas.sqrt()
    nearness = sizes[:, :, None] * sizes[:, None] / squared_distances(positions / REACH, 1) ** 3
    factor = diffusion_factor((alike + LEAST_LIKENESS) * nearness, LEAK * areas + BORDER_LEAK * border)

    def settle(evidence: Tensor) -> Tensor:
        levels = stretch(diffuse(factor, areas * evidence)[:, None])[:, 0]
        threshold = 0.35 + 0.45 * (areas * levels).mean(1, keepdim=True)
        return torch.sigmoid(STEEPNESS * (levels - threshold))

    margin = _unit_mean(areas * ((positions.abs().amax(2) - 0.5) / MARGIN).exp())
    first = posterior(alike.square(), _unit_mean(areas * guide), BORDER_WEIGHT * border + margin)
    figure = settle(first * guide)
    for _ in range(PASSES):
        figure = settle(posterior(alike, areas * figure, areas * (1 - figure)))
    return figure


def posterior(alike: Tensor, figure: Tensor, ground: Tensor) -> Tensor:
    """(B, N): the figure's share of each region's density, from two (B, N) weighted samples."""
    densities = torch.stack([figure, figure + ground], 1) @ alike
    return densities[:, 0] / densities[:, 1]


def _unit_mean(weights: Tensor) -> Tensor:
    return weights / weights.mean(1, keepdim=True)
