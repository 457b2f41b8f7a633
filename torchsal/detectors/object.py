"""Whole objects, by guided sampling and diffusion over superpixels. See docs/object.md."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import torch
from torch import Tensor, nn

from torchsal.detectors import backdrops
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.features import Backbone, Features
from torchsal.detectors.figure import ON_COLOR, ON_FEATURES, find_figure
from torchsal.detectors.regions import describe, with_features
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.edges import Tone, apply_to_colors, fit_to_colors
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.frames import put_back, reframe
from torchsal.ops.maps import stretch
from torchsal.ops.resample import resize
from torchsal.ops.superpixels import paint, pool, seeds


class Scale(NamedTuple):
    """The square that an image is brought to, and the superpixels along its side."""

    side: int
    grid: int


SCALES, FEATURE_SCALE = (Scale(48, 12), Scale(96, 16), Scale(192, 16)), Scale(240, 24)
ROUNDS = 3  # of k-means

EDGE_WINDOW = Filter.centered((0.25, 0.5, 0.25))  # in which the map is fitted to the colours
EDGE_STEP = 0.05  # of the image's peak: a smaller step in colour is hardly an edge
TONE = Tone(clear=0.32, solid=0.6, full=0.98, opaque=0.96)

_DARKEST = 0.05  # no image is brightened further than one with this peak
_FINE, _COARSE = Filter.centered((0.25, 0.5, 0.25)), Filter.gaussian(7, 1.25)


class ObjectSaliency(Detector):
    """Whole objects with clean edges, from colour and texture alone.

    `Detector` describes the input, the output and the common keywords.

    Args:
        features: A module from (B, 3, H, W) RGB in [0, 1] to a (B, C, h, w) grid, to a pair of
            that and (B, 1, h, w) attention, or to a list of grids, such as a timm `features_only`
            model. The detector keeps a frozen copy.

    Raises:
        TypeError: `features` is not a module.
        ValueError: A setting is bad, or `features` returns another shape.

    Example:
        >>> ObjectSaliency()(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    capabilities = Detector.capabilities | {"onnx"}
    least_pixels = 2**13

    def __init__(self, features: nn.Module | None = None, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.features = None if features is None else Backbone(features)
        if self.features:
            self.least_pixels = Backbone.least_pixels

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        size = super().working_size(size)
        return size if self.features else (_edge_side(size, _scale(size)[0]),) * 2

    def footprint(self, size: Sequence[int]) -> int:
        return max(super().footprint(size), 2 * _scale(size)[0] ** 2)

    def score(self, images: Tensor) -> Tensor:
        return self._survey(images)[0]

    def _survey(self, images: Tensor) -> tuple[Tensor, Features | None, Tensor | None]:
        """The scores, any features, and any boxes of framed pictures, which those then cover."""
        side, grid = FEATURE_SCALE if self.features else _scale(images.shape[-2:])
        edge_side = _edge_side(images.shape[-2:], side)
        square = resize(images, (edge_side, edge_side))
        if (boxes := backdrops.framed_pictures(resize(square, (side, side)))) is not None:
            square = reframe(square, boxes)
            images = reframe(images, boxes) if self.features else square
        gain = exposure(square)
        lab, smooth = lab_and_smooth(square, gain, side)
        centers, areas = superpixels(lab, smooth, grid)
        regions, recipe = describe(centers, areas), ON_COLOR
        features = self.features((gain * images).clamp(max=1)) if self.features else None
        if features:
            regions, recipe = with_features(regions, *features, regions.positions), ON_FEATURES
        figure = find_figure(regions, recipe).view_as(areas)

        fine = (lab, smooth) if edge_side == side else lab_and_smooth(square, gain, edge_side)
        maps = paint(fine[1], centers, figure)
        if side > SCALES[0].side:  # That has no room for a dozen things.
            maps = backdrops.with_scattered_things(maps, lab, smooth)
        if plain := backdrops.plain_ground(fine[0]):
            is_plain, subject = plain
            if self.features:  # They choose among the things on that ground.
                subject = subject * backdrops.touching(subject, maps, grid)
            maps = torch.where(is_plain, subject, maps)
        return maps if boxes is None else put_back(maps, boxes), features, boxes

    def _enlarge(self, scores: Tensor, working: Tensor, images: Tensor) -> Tensor:
        guide = resize(working, scores.shape[-2:])
        fit = fit_to_colors(scores, guide, EDGE_WINDOW, EDGE_STEP)
        maps = apply_to_colors(fit, images, TONE)
        return stretch(maps, reuse=not maps.requires_grad) if self.normalize else maps


def exposure(images: Tensor) -> Tensor:
    """(B, 1, 1, 1): the gain that brings the brightest part of each image to white."""
    return resize(images, (48, 48)).amax((1, 2, 3), keepdim=True).clamp(min=_DARKEST).reciprocal()


def lab_and_smooth(images: Tensor, gain: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """The images as brightened squares in CIELab, and those lightly blurred."""
    lab = rgb_to_lab(gain * resize(images, (side, side)))
    return lab, separable_filter(lab, _FINE, _FINE, "reflect")


def superpixels(lab: Tensor, smooth: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """The superpixels' (B, 9, G, G) offsets, colours and detail, and their (B, 1, G, G) areas."""
    half = (lab.shape[-1] // 2,) * 2
    color, fine = (resize(planes, half) for planes in (lab, (lab - smooth).abs()))
    lightness = color[:, :1]
    coarse = lightness - separable_filter(lightness, _COARSE, _COARSE, "reflect")
    centers = seeds(color, grid)
    for _ in range(ROUNDS - 1):
        centers, _ = pool(color, centers)
    return pool(torch.cat([color, fine, coarse.abs()], 1), centers)


def _scale(size: Sequence[int]) -> tuple[int, int]:
    """The least of `SCALES` that is about as large as the image."""
    for side, grid in SCALES[:-1]:
        if size[0] * size[1] <= 1.5 * side**2:
            return side, grid
    return SCALES[-1]


def _edge_side(size: Sequence[int], side: int) -> int:
    """The side at which the map is painted: doubled, if the image has the pixels for it."""
    return 2 * side if size[0] * size[1] >= 4 * side**2 else side
