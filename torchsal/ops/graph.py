"""Graphs over a few hundred points."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import fused
from torchsal.ops.linalg import product, whitener
from torchsal.ops.maps import stretch


@fused(cpu="graph:likeness")
def likeness(points: Tensor) -> Tensor:
    """(B, N, N): exp(-squared distance) between each two of (B, D, N) centred points."""
    norms = points.square().sum(1, keepdim=True)
    return (product(2 * points.mT, points) - (norms + norms.mT)).exp()


@fused(cpu="graph:weighted_sums")
def weighted_sums(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(B, K, N): symmetric (B, N, N) matrices times each of (B, K, N) vectors."""
    return product(vectors, matrices)


def neighbors(planes: Tensor, radius: int) -> Tensor:
    """A (B, C, 2r + 1, 2r + 1, G, G) view of the values around each node; zeros beyond the edge."""
    grid = planes.shape[-1]
    return F.pad(planes, (radius,) * 4).unfold(2, grid, 1).unfold(3, grid, 1)


@fused(cpu="graph:link")
def link(nodes: Tensor, areas: Tensor, least: float, radius: int) -> Tensor:
    """How strongly each node holds on to those around it, as one channel of `neighbors`.

    The (B, 2 + D, G, G) nodes are a position in cells and a descriptor, and have (B, 1, G, G)
    areas. A link falls with both distances, and by the descriptor's to no less than `least`.
    """

    def products(values: Tensor) -> Tensor:
        return neighbors(values, radius)[:, 0] * values[:, None]

    steps = (neighbors(nodes, radius) - nodes[:, :, None, None]).square()
    # The offset keeps the root's gradient finite between equal nodes.
    continuity = (steps[:, 2:].sum(1) + 1e-4).sqrt().neg().exp() + least
    links = continuity / (steps[:, :2].sum(1) + 1) ** 3 * products(areas.sqrt())
    is_beside = torch.arange(2 * radius + 1, device=links.device) != radius
    links = links * (is_beside[:, None] | is_beside)[:, :, None, None]
    # Without this, a textured object would have weak links throughout, and fall apart.
    return links * products(links.sum((1, 2))[:, None] ** -0.25)


@fused(cpu="graph:severed")
def severed(links: Tensor, figures: Tensor) -> Tensor:
    """(B, K, 1): the sum of the `link`s between each of (B, K, N) figures and the other nodes."""
    planes = figures.unflatten(2, links.shape[-2:])
    held = (neighbors(planes, links.shape[1] // 2) * links[:, None]).sum((2, 3))
    return (held * (1 - planes)).flatten(2).sum(2, keepdim=True)


@fused(cpu="graph:diffusion_matrix")
def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    """(B, N, N): the level of each node of a G×G grid when a unit source flows into another.

    That is the inverse of the graph's Laplacian plus the positive (B, 1, G, G) `leaks`. The `links`
    are symmetric, and laid out as one channel of `neighbors`.
    """
    window, grid = links.shape[1], links.shape[-1]
    nodes = torch.arange(grid * grid, device=links.device).view(1, 1, grid, grid)
    rows = links.flatten(3).flatten(1, 2).mT
    ends = neighbors(nodes, window // 2).reshape(window**2, -1).T.expand_as(rows)
    identity = torch.eye(grid * grid, dtype=links.dtype, device=links.device)
    diagonal = identity * (rows.sum(2) + leaks.flatten(1))[:, None]
    root = whitener(diagonal.scatter_add(2, ends, -rows), 1e4)
    return product(root.mT, root)


@fused(cpu="graph:cut")
def cut(levels: Tensor, areas: Tensor, thresholds: Tensor, rise: float, steepness: float) -> Tensor:
    """Stretch each of (B, K, N) levels to [0, 1], and cut it with a sigmoid at its one of (K, 1)
    `thresholds` plus `rise` times its mean. The (B, 1, N) areas have mean 1."""
    levels = stretch(levels[:, :, None])[:, :, 0]
    mean = (areas * levels).mean(2, keepdim=True)
    return torch.sigmoid(steepness * (levels.sub(mean, alpha=rise) - thresholds))
