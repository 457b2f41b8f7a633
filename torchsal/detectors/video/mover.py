"""Which of a frame's regions are the figure that moves. Values for regions are (B, C, N)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.detectors.figure import STEEPNESS, WINDOW, Regions
from torchsal.detectors.video.motion import Motion, squared_length
from torchsal.ops.constants import constant
from torchsal.ops.graph import diffusion_matrix, likeness, link, weighted_sums
from torchsal.ops.hypotheses import centered, on_border, settle


class Recipe(NamedTuple):
    """The constants that differ with and without features."""

    memory: float  # the share of the cue that lasts from one frame to the next,
    foresight: float  # and to the one before
    material: float  # what the surface descriptor counts for in the regions' likeness,
    place: float  # and their positions
    appearance: float  # the log odds' slopes: in a region's density in the figure over the ground,
    still: float  # in the still detector's map,
    attention: float  # in the logarithm of a network's attention,
    remoteness: float  # in the squared distance from the middle,
    commonness: float  # in the logarithm of the area of like regions,
    border: float  # and in those regions' share of the border
    bias: float
    leak: float  # of the diffusion


ON_COLOR = Recipe(0.87, 0.65, 0.65, 2.9, 3.3, 1.7, 0.0, -4.0, -0.58, -5.6, -0.3, 0.03)
ON_FEATURES = Recipe(0.8, 0.8, 0.22, 1.0, 3.3, 3.2, 0.6, -3.6, -0.5, -6.0, -2.0, 0.08)

LEAST_ERROR = 0.13  # in matching a neighbouring frame, for a contrast of 1
MIDDLE = 0.33  # the sigma of the window in which a frame's peak speed is taken
#: A region moves if its speed is this far from the frame's usual one to its peak, and this much
#: more, in logarithms; and how sharply that is so.
MIDWAY, MARGIN, SHARPNESS = 0.585, 0.57, 2.85
CLARITY = 2.4  # a frame counts for this power of its peak speed over its usual one
DOUBT = 0.02  # that the cue always leaves
LIKE_VELOCITY, LINK_VELOCITY = 0.85, 2.7  # what a peak speed counts for in likeness, and in links
LEAST_LINK, THRESHOLD = 1e-3, 0.48  # as in `figure.Recipe`
#: A region surely moves if its flow matches so many times better than the camera's, in two
#: neighbouring frames or in one;
PROOF, LONE_PROOF = 1.45, 1.8
SLOWEST, MOST_SWERVE = 6e-4, 0.9  # and if it has this speed, and keeps it to within this share
#: A frame has from no motion to enough of it as such regions cover this share of its middle.
ACTIVE = 0.001, 0.004
INSIDE = 0.47  # a region that comes from further out, or goes there, proves nothing


class Cue(NamedTuple):
    """What motion says about each region."""

    moves: Tensor  # (B, 1, N): how surely it is what moves
    velocity: Tensor  # (B, 2, N): in peak speeds, compressed
    clarity: Tensor  # (B, 1, 1): what the frame counts for among its neighbours
    activity: Tensor  # (B, 1, 1): from 0 if nothing moves but the camera, to 1


def motion_cue(regions: Regions, motion: Motion, has_two_ways: Tensor) -> Cue:
    """From the regions' means of the planes of `measure_motion`."""
    ahead, back, velocity, swerve, speed, errors = motion
    middle = regions.areas * (squared_length(regions.positions) / (-2 * MIDDLE**2)).exp()
    middle = middle / middle.sum(2, keepdim=True)
    proof = torch.sub(*(errors + LEAST_ERROR).log().split(1, 1))
    strength = speed + proof
    usual = (regions.areas * strength).mean(2, keepdim=True)
    peak = (middle * (2 * strength).exp()).sum(2, keepdim=True).log() / 2
    moves = torch.sigmoid(SHARPNESS * (strength - usual.lerp(peak, MIDWAY) - MARGIN))

    ends = torch.cat([ahead, back], 1) + regions.positions.flip(1).repeat(1, 2, 1)
    is_sure = (
        (proof.exp() > torch.where(has_two_ways, PROOF, LONE_PROOF))
        & (speed > math.log(SLOWEST))
        & (squared_length(swerve) < MOST_SWERVE**2 * squared_length(velocity))
        & (ends.abs().amax(1, keepdim=True) < INSIDE)
    )
    activity = ramp((middle * is_sure).sum(2, keepdim=True), *ACTIVE)

    velocity = velocity / peak.exp()
    velocity = velocity * (1 + squared_length(velocity) / 4).rsqrt()
    return Cue(moves, velocity, (CLARITY * (peak - usual)).exp(), activity)


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """From 0 at `low` to 1 at `high`."""
    return ((values - low) / (high - low)).clamp(0, 1)


def find_mover(
    regions: Regions, velocity: Tensor, moves: Tensor, still: Tensor, recipe: Recipe
) -> Tensor:
    """(B, 1, N): how surely each region is figure, given a steadied `Cue` and still map."""
    positions, areas, material, surface, attention = regions
    colors = surface if attention is None else surface[:, : -material.shape[1]]
    looks = [recipe.material * colors, recipe.place * positions, LIKE_VELOCITY * velocity]
    alike = likeness(torch.cat(looks if attention is None else [*looks, material], 1))
    samples = torch.cat([areas, on_border(positions, areas)], 1)
    like, outer = weighted_sums(samples, alike).chunk(2, 1)
    prior = (
        ((moves + DOUBT) / (1 + DOUBT - moves)).log()
        + recipe.still * still
        + recipe.remoteness * squared_length(positions)
        + recipe.commonness * centered(like.log(), areas)
        + recipe.border * outer / like
        + recipe.bias
    )
    if attention is not None:
        prior = prior + recipe.attention * attention
    part = weighted_sums(areas * prior.sigmoid(), alike)
    odds = (part + DOUBT) / ((like - part).relu() + DOUBT)
    evidence = torch.sigmoid(prior + recipe.appearance * odds.log())

    links = link(
        positions, torch.cat([surface, LINK_VELOCITY * velocity], 1), areas, LEAST_LINK, WINDOW
    )
    leaks = recipe.leak * areas
    inverse, thresholds = diffusion_matrix(links, leaks), constant([THRESHOLD], areas)
    return settle(evidence, links, leaks, inverse, areas, thresholds, 0.0, STEEPNESS)
