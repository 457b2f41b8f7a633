"""How far to trust a map, judged on small copies of it and of its image."""

import math
import operator
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.ops.color import rgb_to_lab
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.maps import histograms
from torchsal.ops.resample import fit, resize


class Cues(NamedTuple):
    """What speaks for or against a map."""

    separation: float  # of the colours inside it from those outside
    haze: float  # the logarithm of how far it lies above 0 outside
    border: float  # its share of the top and the sides
    core: float  # the share of it that is 1 in 8 bits
    size: float  # the logarithm of its area


class Rule(NamedTuple):
    """The log odds that a pixel of the mask or of the object is in both."""

    slopes: Cues
    intercept: float


ON_COLOR = Rule(Cues(separation=2.2, haze=-0.1, border=-6.0, core=1.7, size=0.38), -1.3)
ON_FEATURES = Rule(Cues(separation=0.64, haze=-0.84, border=-1.8, core=1.9, size=0.68), -3.9)
#: An outline is real if the colour steps across it by this in Lab, and by this many grains.
LEAST_STEP, GRAINS = 2.5, 1.8

_SIDE = 96
_NEAR, _FAR = Filter.gaussian(9, 1.5), Filter.gaussian(25, 5.0)
_BINS = 10  # along each axis of Lab
_TINY = 1e-3


def confidence(image: Tensor, saliency: Tensor, rule: Rule) -> float:
    """In [0, 1], for a `(1, H, W)` map of a `(3 or 1, H, W)` image; 0 if it outlines nothing."""
    found = saliency > 0.5
    size = fit(image.shape[-2:], min(_SIDE, max(image.shape[-2:])))
    small, inside = (resize(x[None], size).float().cpu() for x in (image, found.byte()))
    lab = rgb_to_lab((small / small.max().clamp(min=_TINY)).clamp(min=0).expand(-1, 3, -1, -1))
    inside = inside.clamp(0, 1)
    if not _has_outline(lab, inside):
        return 0.0
    odds = rule.intercept + sum(map(operator.mul, rule.slopes, _cues(lab, inside, saliency)))
    return 1 / (1 + math.exp(-odds))


def _cues(lab: Tensor, inside: Tensor, saliency: Tensor) -> Cues:
    """Given the small (1, 3, h, w) colours and (1, 1, h, w) mask, and the whole map."""
    low, high = lab.amin((2, 3), keepdim=True), lab.amax((2, 3), keepdim=True)
    cells = ((lab - low) / (high - low + 10) * _BINS).long()[0].flatten(1)
    bins = (cells[0] * _BINS + cells[1]) * _BINS + cells[2]
    figure, ground = (histograms(bins, _BINS**3, x.flatten()) for x in (inside, 1 - inside))
    overlap = (figure * ground).sqrt().sum() / (figure.sum() * ground.sum() + _TINY).sqrt()
    # Every few pixels, since a mean of neighbours would blur the edges into haze.
    step = max(1, max(saliency.shape) // (4 * _SIDE))
    values = saliency[0, ::step, ::step].float()
    without = values[values <= 0.5].mean().nan_to_num(0)
    return Cues(
        separation=float(1 - overlap),
        haze=math.log(max(float(without), 0) + _TINY),
        border=float(torch.cat([inside[0, 0, 0], inside[0, 0, :, 0], inside[0, 0, :, -1]]).mean()),
        core=float((values > 0.995).sum() / ((values > 0.5).sum() + _TINY)),
        size=math.log(float(inside.mean()) + _TINY),
    )


def _has_outline(lab: Tensor, inside: Tensor) -> bool:
    """Whether the colour changes at the mask's edge by more than shading and noise explain."""

    def blur(planes: Tensor, window: Filter = _NEAR) -> Tensor:
        return separable_filter(planes, window, window, "symmetric")

    detail, share = lab - blur(lab, _FAR), blur(inside)
    steps = (blur(inside * detail) - share * blur(detail)).norm(dim=1)
    step = steps.sum() / ((share * (1 - share)).sum() + _TINY)
    grain = (lab - blur(lab)).norm(dim=1).median()
    # In a thumbnail, shading is steeper and chance makes stronger outlines.
    smallness = max(1, _SIDE / 2 / max(lab.shape[-2:]))
    return bool(step > max(LEAST_STEP * smallness**2, GRAINS * float(grain) * math.sqrt(smallness)))
