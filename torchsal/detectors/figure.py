"""Which of an image's regions are the figure: several hypotheses, weighed by how well each does."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.ops.constants import constant
from torchsal.ops.graph import cut, diffusion_matrix, likeness, link, severed, weighted_sums
from torchsal.ops.maps import stretch


class Regions(NamedTuple):
    """The N = G×G superpixels of each image."""

    positions: Tensor  # (B, 2, N), from the middle of the image, in shares of its side
    areas: Tensor  # (B, 1, N), with mean 1
    material: Tensor  # (B, D, N): what a region is made of, in any light
    surface: Tensor  # (B, D, N): where one surface ends and the next begins
    attention: Tensor | None = None  # (B, 1, N): the logarithm of a network's, with mean 0


class Hypothesis(NamedTuple):
    """A first guess: the figure is a Gaussian, and the ground is the image's border."""

    width: float  # the Gaussian's sigmas, and its centre's drop below the middle
    height: float
    drop: float
    ground: float  # the border's weight against the Gaussian's
    tilt: float  # how fast that falls from the top to the bottom
    threshold: float  # of the cut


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


class Recipe(NamedTuple):
    """The constants that differ with and without features."""

    hypotheses: tuple[Hypothesis, ...]
    merits: Merits
    stratification: float  # regions that differ in height by its inverse are hardly alike
    leak: float  # of the diffusion: the less, the further evidence spreads
    least_link: float
    breadth: float  # the prior's slopes: in how far a material spreads across,
    tallness: float  # in how far it spreads down,
    attention: float  # and in a network's attention
    corners: float  # how much more the bottom's ends are ground than its middle
    bias: float  # the later passes favour the figure by this,
    drift: float  # less this for each variance across from its centre
    rise: float  # of the threshold, with the mean level


ON_COLOR = Recipe(
    (
        Hypothesis(width=0.12, height=0.14, drop=-0.01, ground=210.0, tilt=-0.6, threshold=0.29),
        Hypothesis(width=0.49, height=0.34, drop=-0.02, ground=14.0, tilt=1.6, threshold=0.35),
        Hypothesis(width=0.27, height=0.22, drop=0.02, ground=14.0, tilt=-1.0, threshold=0.47),
        Hypothesis(width=0.31, height=0.47, drop=0.03, ground=4.3, tilt=-0.6, threshold=0.33),
    ),
    Merits(
        separation=32.0,
        firmness=9.8,
        size=7.6,
        cut=-2.2,
        border=-39.0,
        footing=5.6,
        remoteness=-57.0,
        prior=4.0,
    ),
    stratification=4.1,
    leak=0.0067,
    least_link=0.0011,
    breadth=-1.0,
    tallness=0.54,
    attention=0.0,
    corners=6.2,
    bias=2.0,
    drift=0.27,
    rise=0.49,
)
ON_FEATURES = Recipe(
    (
        Hypothesis(width=0.14, height=0.28, drop=0.13, ground=37.0, tilt=0, threshold=0.28),
        Hypothesis(width=0.76, height=1.5, drop=0.22, ground=6.0, tilt=0, threshold=0.67),
        Hypothesis(width=0.95, height=1.3, drop=-0.04, ground=5.4, tilt=0, threshold=0.6),
        Hypothesis(width=0.4, height=0.82, drop=0.43, ground=4.2, tilt=0, threshold=0.49),
    ),
    Merits(
        separation=33.0,
        firmness=19.0,
        size=3.9,
        cut=-6.2,
        border=-11.0,
        footing=0.0,
        remoteness=52.0,
        prior=11.0,
    ),
    stratification=0.64,
    leak=0.026,
    least_link=7.8e-05,
    breadth=-1.8,
    tallness=-0.43,
    attention=0.24,
    corners=4.3,
    bias=1.3,
    drift=0.0,
    rise=0.14,
)

PASSES = 2  # after the first
STEEPNESS = 25.0  # of the cut
DISSENT = 0.35  # what a part of the figure loses if the hypotheses and its material doubt it

_RADIUS = 2  # cells beyond which links are too weak to matter
_BORDER = 0.02  # the first sample of the ground fades over this share of the side
_TINY = 1e-3


def find_figure(regions: Regions, recipe: Recipe) -> Tensor:
    """(B, 1, N): how surely each region is figure and not ground."""
    areas, (down, across) = regions.areas, regions.positions.split(1, 1)
    alike = likeness(torch.cat([regions.material, recipe.stratification * down], 1))
    grid = (math.isqrt(areas.shape[2]),) * 2
    nodes = torch.cat([regions.positions * grid[0], regions.surface], 1).unflatten(2, grid)
    links = link(nodes, areas.unflatten(2, grid), recipe.least_link, _RADIUS)
    spread = diffusion_matrix(links, recipe.leak * areas.unflatten(2, grid))
    prior, shares = _prior(regions, alike, recipe), areas / areas.shape[2]
    table = constant([value for row in recipe.hypotheses for value in row], areas)
    width, height, drop, weight, tilt, threshold = table.view(
        -1, len(Hypothesis._fields), 1
    ).unbind(1)

    def mean(values: Tensor) -> Tensor:
        return (shares * values).sum(2, keepdim=True)

    def odds(figure: Tensor, ground: Tensor) -> Tensor:
        """The log ratio of each region's density in two weighted samples of the regions."""
        part, rest = weighted_sums(alike, torch.cat([figure, ground], 1)).add(1e-6).chunk(2, 1)
        return (part / rest).log()

    def settle(evidence: Tensor) -> Tensor:
        """Spread evidence along surfaces, and cut it."""
        levels = weighted_sums(spread, areas * evidence)
        return cut(levels, areas, threshold, recipe.rise, STEEPNESS)

    central = (-0.5 * (((down - drop) / height).square() + (across / width).square())).exp()
    border = _unit(areas * (regions.positions.abs().amax(1, keepdim=True) / _BORDER).softmax(2))
    ground = border * (recipe.corners * (across.abs() - 0.5) * (down > 0) - tilt * down).exp()
    figures = settle(central * (odds(_unit(areas * central), weight * ground) + prior).sigmoid())
    for _ in range(PASSES):
        sample, size = areas * figures, mean(figures) + _TINY
        offsets = (across - mean(figures * across) / size).square()
        drift = recipe.drift * offsets / (mean(figures * offsets) / size + _TINY)
        figures = settle((odds(sample, areas - sample) + (prior + recipe.bias) - drift).sigmoid())

    sample, size, rest = areas * figures, mean(figures) + _TINY, 1 - figures
    share, usual = odds(sample, areas - sample).sigmoid(), figures.mean(1, keepdim=True)
    common, frame = figures * usual, border * (down < across.abs())
    floor = border - frame
    results = {
        "separation": mean(figures * share) / size - mean(rest * share) / (1 + 2 * _TINY - size),
        "firmness": mean(common) / mean(figures + usual - common) - mean(figures * rest) / size,
        "size": size.log(),
        "cut": (severed(links, figures) + _TINY).log(),
        "border": (figures * frame).sum(2, keepdim=True) / frame.sum(2, keepdim=True),
        "footing": (figures * floor).sum(2, keepdim=True) / floor.sum(2, keepdim=True),
        "remoteness": mean(figures * (down.square() + across.square())) / size,
        "prior": mean(figures * prior) / size,
    }
    columns = torch.cat([results[name] for name in Merits._fields], 2)
    merits = (columns * constant(tuple(recipe.merits), areas)).sum(2, keepdim=True)
    votes = stretch((merits.softmax(1) * figures).sum(1, keepdim=True))
    figure = stretch(torch.sigmoid(STEEPNESS / 2 * (votes - 0.5)))
    support = stretch(votes * usual * share.mean(1, keepdim=True))
    return figure * (1 - DISSENT + DISSENT * support)


def _prior(regions: Regions, alike: Tensor, recipe: Recipe) -> Tensor:
    """(B, 1, N) log odds. A ground's materials run across the image, and a figure's do not."""
    areas, positions = regions.areas, regions.positions
    moments = weighted_sums(alike, areas * torch.cat([areas**0, positions, positions.square()], 1))
    means, squares = (moments[:, 1:] / moments[:, :1]).chunk(2, 1)
    tall, broad = (squares - means.square() + 3 * _TINY).log().split(1, 1)
    prior = recipe.tallness * tall + recipe.breadth * broad
    if regions.attention is not None:
        prior = prior + recipe.attention * regions.attention
    return prior - (areas * prior).mean(2, keepdim=True)


def _unit(weights: Tensor) -> Tensor:
    return weights / weights.mean(2, keepdim=True)
