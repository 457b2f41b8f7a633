"""Which of an image's regions are the figure: several hypotheses, weighed by how well each does."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.ops.constants import constant
from torchsal.ops.graph import diffusion_matrix, likeness, link
from torchsal.ops.hypotheses import (
    Guess,
    Merits,
    centered,
    first_evidence,
    guided_evidence,
    settle,
    spread_prior,
    vote,
)


class Regions(NamedTuple):
    """The N = G×G superpixels of each image."""

    positions: Tensor  # (B, 2, N), from the middle of the image, in shares of its side
    areas: Tensor  # (B, 1, N), with mean 1
    material: Tensor  # (B, D, N): what a region is made of, in any light
    surface: Tensor  # (B, D, N): where one surface ends and the next begins
    attention: Tensor | None = None  # (B, 1, N): the logarithm of a network's, with mean 0


class Recipe(NamedTuple):
    """The constants that differ with and without features."""

    guesses: tuple[Guess, ...]  # one for each hypothesis,
    thresholds: tuple[float, ...]  # and where its levels are cut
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
    guesses=(
        Guess(width=0.12, height=0.14, drop=-0.01, ground=210.0, tilt=-0.6),
        Guess(width=0.49, height=0.34, drop=-0.02, ground=14.0, tilt=1.6),
        Guess(width=0.27, height=0.22, drop=0.02, ground=14.0, tilt=-1.0),
        Guess(width=0.31, height=0.47, drop=0.03, ground=4.3, tilt=-0.6),
    ),
    thresholds=(0.29, 0.35, 0.47, 0.33),
    merits=Merits(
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
    guesses=(
        Guess(width=0.14, height=0.28, drop=0.13, ground=37.0, tilt=0),
        Guess(width=0.76, height=1.5, drop=0.22, ground=6.0, tilt=0),
        Guess(width=0.95, height=1.3, drop=-0.04, ground=5.4, tilt=0),
        Guess(width=0.4, height=0.82, drop=0.43, ground=4.2, tilt=0),
    ),
    thresholds=(0.28, 0.67, 0.6, 0.49),
    merits=Merits(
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

WINDOW = 5  # in cells; longer links are too weak to matter


def find_figure(regions: Regions, recipe: Recipe) -> Tensor:
    """(B, 1, N): how surely each region is figure and not ground."""
    positions, areas, material, surface, attention = regions
    guesses = constant(sum(recipe.guesses, ()), areas).view(-1, len(Guess._fields))
    thresholds, merits = constant(recipe.thresholds, areas), constant(recipe.merits, areas)

    alike = likeness(torch.cat([material, recipe.stratification * positions[:, :1]], 1))
    layout = alike, positions, areas
    prior = spread_prior(*layout, recipe.tallness, recipe.breadth)
    if attention is not None:
        prior = prior + recipe.attention * centered(attention, areas)

    links, leaks = link(positions, surface, areas, recipe.least_link, WINDOW), recipe.leak * areas
    inverse = diffusion_matrix(links.detach(), leaks.detach())

    def settled(evidence: Tensor) -> Tensor:
        return settle(evidence, links, leaks, inverse, areas, thresholds, recipe.rise, STEEPNESS)

    figures = settled(first_evidence(*layout, prior, guesses, recipe.corners))
    biased = prior + recipe.bias
    for _ in range(PASSES):
        figures = settled(guided_evidence(*layout, biased, figures, recipe.drift))
    evidence = guided_evidence(*layout, torch.zeros_like(prior), figures, 0.0)
    return vote(figures, evidence, links, positions, areas, prior, merits, STEEPNESS / 2, DISSENT)
