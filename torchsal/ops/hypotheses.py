"""K hypotheses about which of an image's N regions are its figure, and a vote among them.

Regions have (B, 2, N) `positions`, from the middle of the image in shares of its side; (B, 1, N)
`areas` with mean 1; and are (B, N, N) `alike` in their materials. A `prior` is (B, 1, N) log odds.
Evidence and figures are (B, K, N), in [0, 1].
"""

from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.kernels.figure import BORDER, CORNER_SLACK, LEAST_DENSITY, TINY
from torchsal.ops.dispatch import fused
from torchsal.ops.graph import diffuse, severed, weighted_sums
from torchsal.ops.maps import stretch


class Guess(NamedTuple):
    """The figure is a Gaussian, and the ground is the image's border."""

    width: float  # the Gaussian's sigmas, and its centre's drop below the middle
    height: float
    drop: float
    ground: float  # the border's weight against the Gaussian's
    tilt: float  # how fast that falls from the top to the bottom


class Merits(NamedTuple):
    """What each of a hypothesis's results adds to the logarithm of its weight."""

    separation: float  # of its materials from the ground's
    firmness: float  # its agreement with the other hypotheses, less its own doubt
    size: float  # the logarithm of its area
    cut: float  # the logarithm of the links that it severs
    border: float  # its share of the top and the sides
    footing: float  # its share of the bottom
    remoteness: float  # its mean squared distance from the middle
    prior: float  # its regions' mean prior


@fused(cpu="hypotheses:spread_prior", cuda="hypotheses:spread_prior")
def spread_prior(
    alike: Tensor, positions: Tensor, areas: Tensor, tallness: float, breadth: float
) -> Tensor:
    """A prior with mean 0, from how far each region's material spreads down and across."""
    powers = torch.cat([torch.ones_like(areas), positions, positions.square()], 1)
    total, firsts, seconds = weighted_sums(areas * powers, alike).split([1, 2, 2], 1)
    tall, broad = (seconds / total - (firsts / total).square() + 3 * TINY).log().split(1, 1)
    return centered(tallness * tall + breadth * broad, areas)


def centered(values: Tensor, areas: Tensor) -> Tensor:
    """The regions' values, less their mean over the image."""
    return values - _mean(areas * values)


@fused(cpu="hypotheses:first_evidence", cuda="hypotheses:first_evidence")
def first_evidence(
    alike: Tensor, positions: Tensor, areas: Tensor, prior: Tensor, guesses: Tensor, corners: float
) -> Tensor:
    """From (K, 5) `Guess`es. The bottom's ends are more ground than its middle, by `corners`."""
    down, across = positions.split(1, 1)
    width, height, drop, weight, tilt = guesses.split(1, 1)
    central = (-0.5 * (((down - drop) / height).square() + (across / width).square())).exp()
    slopes = corners * (across.abs() - 0.5) * (down > 0) - tilt * down
    ground = weight * _unit(on_border(positions, areas)) * slopes.exp()
    return central * _posterior(alike, _unit(areas * central), ground, prior)


@fused(cpu="hypotheses:guided_evidence", cuda="hypotheses:guided_evidence")
def guided_evidence(
    alike: Tensor, positions: Tensor, areas: Tensor, prior: Tensor, figures: Tensor, drift: float
) -> Tensor:
    """From each figure and its ground. The prior loses `drift` for each of the figure's variances
    by which a region lies to its side."""
    sample, across = areas * figures, positions[:, 1:]
    if drift:
        size = _mean(sample) + TINY
        offsets = (across - _mean(sample * across) / size).square()
        prior = prior - offsets * (drift / (_mean(sample * offsets) / size + TINY))
    return _posterior(alike, sample, areas - sample, prior)


@fused(cpu="hypotheses:settle", cuda="hypotheses:settle")
def settle(
    evidence: Tensor,
    links: Tensor,
    leaks: Tensor,
    inverse: Tensor,
    areas: Tensor,
    thresholds: Tensor,
    rise: float,
    steepness: float,
) -> Tensor:
    """Figures: the evidence, `diffuse`d and stretched, and then cut by a sigmoid at its one of the
    (K,) `thresholds` plus `rise` times its mean."""
    levels = stretch(diffuse(evidence, links, leaks, inverse)[:, :, None]).squeeze(2)
    middles = thresholds[:, None].add(_mean(areas * levels), alpha=rise)
    return torch.sigmoid(steepness * (levels - middles))


@fused(cpu="hypotheses:vote", cuda="hypotheses:vote")
def vote(
    figures: Tensor,
    evidence: Tensor,
    links: Tensor,
    positions: Tensor,
    areas: Tensor,
    prior: Tensor,
    merits: Tensor,
    steepness: float,
    dissent: float,
) -> Tensor:
    """(B, 1, N): the figures, weighed by the (8,) `Merits` and cut in the middle.

    A part loses up to `dissent` if the other figures and their materials' `evidence` doubt it.
    """
    down, across = positions.split(1, 1)
    border, usual = on_border(positions, areas), figures.mean(1, keepdim=True)
    frame = border * (down < across.abs() + CORNER_SLACK)
    sample, area = areas * figures, _mean(areas * figures)
    size, common = area + TINY, _mean(sample * usual)

    def inside(values: Tensor) -> Tensor:
        return _mean(sample * values) / size

    results = {
        "separation": inside(evidence) - _mean((areas - sample) * evidence) / (1 + TINY - area),
        "firmness": common / (area + _mean(areas * usual) - common) - inside(1 - figures),
        "size": size.log(),
        "cut": (severed(links, figures) + TINY).log(),
        "border": _mean(figures * _unit(frame)),
        "footing": _mean(figures * _unit(border - frame)),
        "remoteness": inside(positions.square().sum(1, keepdim=True)),
        "prior": inside(prior),
    }
    scores = (torch.cat([results[name] for name in Merits._fields], 2) * merits).sum(2, True)
    votes = stretch((scores.softmax(1) * figures).sum(1, keepdim=True))
    figure = stretch(torch.sigmoid(steepness * (votes - 0.5)))
    support = stretch(votes * usual * evidence.mean(1, keepdim=True))
    return figure * (1 - dissent + dissent * support)


def _posterior(alike: Tensor, figure: Tensor, ground: Tensor, prior: Tensor) -> Tensor:
    """How surely each region is figure, by its density in two weighted samples of the regions."""
    part, rest = (weighted_sums(torch.cat([figure, ground], 1), alike) + LEAST_DENSITY).chunk(2, 1)
    return ((part / rest).log() + prior).sigmoid()


def on_border(positions: Tensor, areas: Tensor) -> Tensor:
    """The regions' areas, as far as they lie on the image's border."""
    return areas * ((positions.abs().amax(1, keepdim=True) - 0.5) / BORDER).exp()


def _mean(values: Tensor) -> Tensor:
    return values.mean(2, keepdim=True)


def _unit(weights: Tensor) -> Tensor:
    return weights / _mean(weights)
