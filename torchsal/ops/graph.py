"""Graphs over a few hundred points, whose values are (B, C, N).

Linked nodes form a square grid. Their `links` are (B, W², N): one channel of `neighbors`, the same
in both directions, and zero from a node to itself and beyond the edge.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.figure import LEAST_SQUARED_STEP
from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused
from torchsal.ops.linalg import product, whitener

_WORST_CONDITION = 1e3  # of a leaky Laplacian; those of pictures reach 200


def _likeness_backward(grad: Tensor, result: Tensor, points: Tensor) -> list[Tensor]:
    pulls, lifted = grad * result, F.pad(points, (0, 0, 0, 1), value=1)
    sums = product(lifted, pulls) + product(lifted, pulls.mT)
    return [2 * (sums[:, :-1] - points * sums[:, -1:])]


@fused(
    Backward(["points"], _likeness_backward, uses_result=True),
    cpu="graph:likeness",
    cuda="graph:likeness",
)
def likeness(points: Tensor) -> Tensor:
    """(B, N, N): exp(-squared distance) between each two of (B, D, N) centred points."""
    norms = points.square().sum(1, keepdim=True)
    return (product(2 * points.mT, points) - (norms + norms.mT)).exp()


def _weighted_sums_backward(grad: Tensor, weights: Tensor, matrices: Tensor) -> list[Tensor]:
    return [weighted_sums(grad, matrices), product(weights.mT, grad)]


@fused(
    Backward(["weights", "matrices"], _weighted_sums_backward, cpu="graph:weighted_sums_backward"),
    cpu="graph:weighted_sums",
)
def weighted_sums(weights: Tensor, matrices: Tensor) -> Tensor:
    """(B, K, N): each of (B, K, N) weights times a symmetric (B, N, N) matrix."""
    return product(weights, matrices)


def neighbors(values: Tensor, window: int) -> Tensor:
    """(B, C, W², N): the values in the W×W window around each node; zeros beyond the edge."""
    grid = math.isqrt(values.shape[2])
    padded = F.pad(values.unflatten(2, (grid, grid)), (window // 2,) * 4)
    return padded.unfold(2, grid, 1).unfold(3, grid, 1).flatten(4).flatten(2, 3)


def _steps(values: Tensor, window: int) -> Tensor:
    return neighbors(values, window) - values[:, :, None]


def _window(links: Tensor) -> int:
    return math.isqrt(links.shape[1])


def _ends(links: Tensor) -> Tensor:
    """The index of the node to which each link leads."""
    nodes = torch.arange(links.shape[2], device=links.device).view(1, 1, -1)
    return neighbors(nodes, _window(links))[0].expand_as(links)


def _bare_links(
    moves: Tensor, changes: Tensor, areas: Tensor, least: float, window: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The links before they are balanced, and the two measures of distance that weaken them."""
    remoteness = areas.shape[2] * moves.square().sum(1) + 1
    contrast = (changes.square().sum(1) + LEAST_SQUARED_STEP).sqrt()
    is_other = torch.arange(window**2, device=areas.device)[:, None] != window**2 // 2
    sizes = is_other * areas.sqrt() * neighbors(areas.sqrt(), window)[:, 0]
    return sizes * (contrast.neg().exp() + least) / remoteness**3, remoteness, contrast


def _link_backward(
    grad: Tensor,
    result: Tensor,
    positions: Tensor,
    surface: Tensor,
    areas: Tensor,
    least: float,
    window: int,
) -> list[Tensor]:
    moves, changes = _steps(positions, window), _steps(surface, window)
    bare, remoteness, contrast = _bare_links(moves, changes, areas, least, window)
    # By the logarithm of each link, in both its directions at once: balanced, and then bare.
    pulls = result * (grad + grad.flip(1).gather(2, _ends(grad)))
    by_total = -0.25 * pulls.sum(1, keepdim=True) / bare.sum(1, keepdim=True)
    pulls = pulls + bare * (by_total + neighbors(by_total, window)[:, 0])
    continuity = contrast.neg().exp()
    return [
        6 * areas.shape[2] * (moves * (pulls / remoteness)[:, None]).sum(2),
        (changes * (pulls * continuity / ((continuity + least) * contrast))[:, None]).sum(2),
        pulls.sum(1, keepdim=True) / (2 * areas),
    ]


@fused(
    Backward(
        ["positions", "surface", "areas"],
        _link_backward,
        uses_result=True,
        cpu="graph:link_backward",
    ),
    cpu="graph:link",
    cuda="graph:link",
)
def link(positions: Tensor, surface: Tensor, areas: Tensor, least: float, window: int) -> Tensor:
    """How strongly each node holds on to those in its window.

    A link falls with the distance between the `positions`, which are in shares of the grid's side,
    and with that between the `surface` descriptors, by which it falls to no less than `least`.
    """
    bare = _bare_links(_steps(positions, window), _steps(surface, window), areas, least, window)[0]
    # Without this, a textured object would have weak links throughout, and fall apart.
    scales = bare.sum(1, keepdim=True) ** -0.25
    return bare * scales * neighbors(scales, window)[:, 0]


def _severed_backward(grad: Tensor, links: Tensor, figures: Tensor) -> list[Tensor]:
    around = neighbors(figures, _window(links))
    return [
        (around * (grad * (1 - figures))[:, :, None]).sum(1),
        grad * (links.sum(1, keepdim=True) - 2 * (around * links[:, None]).sum(2)),
    ]


@fused(Backward(["links", "figures"], _severed_backward))
def severed(links: Tensor, figures: Tensor) -> Tensor:
    """(B, K, 1): the sum of the links between each of K figures and the other nodes."""
    held = (neighbors(figures, _window(links)) * links[:, None]).sum(2)
    return (held * (1 - figures)).sum(2, keepdim=True)


@fused(cpu="graph:diffusion_matrix", cuda="graph:diffusion_matrix")
def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    """(B, N, N): the inverse of the graph's Laplacian plus the positive (B, 1, N) `leaks`."""
    identity = torch.eye(links.shape[2], dtype=links.dtype, device=links.device)
    diagonal = identity * (links.sum(1, keepdim=True) + leaks)
    root = _whitener_by_halves(diagonal.scatter_add(1, _ends(links), -links))
    return product(root.mT, root)


def _whitener_by_halves(matrices: Tensor) -> Tensor:
    """An exported `whitener` iterates on its matrices, so two of half the side take a quarter of
    the time."""
    half = matrices.shape[2] // 2
    upper = whitener(matrices[:, :half, :half], _WORST_CONDITION)
    overlap = product(matrices[:, half:, :half], upper.mT)
    lower = whitener(matrices[:, half:, half:] - product(overlap, overlap.mT), _WORST_CONDITION)
    corner = -product(lower, product(overlap, upper))
    return torch.cat([F.pad(upper, (0, lower.shape[2])), torch.cat([corner, lower], 2)], 1)


def _diffuse_backward(
    grad: Tensor, result: Tensor, targets: Tensor, links: Tensor, leaks: Tensor, inverse: Tensor
) -> list[Tensor]:
    by_inflow = product(grad, inverse)
    return [
        by_inflow * leaks,
        (by_inflow[:, :, None] * _steps(result, _window(links))).sum(1),
        (by_inflow * (targets - result)).sum(1, keepdim=True),
    ]


@fused(
    Backward(
        ["targets", "links", "leaks"],
        _diffuse_backward,
        uses_result=True,
        cpu="graph:diffuse_backward",
    ),
    cpu="graph:diffuse",
)
def diffuse(targets: Tensor, links: Tensor, leaks: Tensor, inverse: Tensor) -> Tensor:
    """The levels at rest, when links draw nodes together and leaks draw each to its target.

    `inverse` is the graph's `diffusion_matrix`, detached: gradients do not pass through it.
    """
    levels = product(leaks * targets, inverse)
    # Each round of refinement lets autograd find one more derivative by the links and leaks.
    for _ in range(2):
        inflow = (links[:, None] * _steps(levels, _window(links))).sum(2)
        levels = levels + product(inflow + leaks * (targets - levels), inverse)
    return levels
