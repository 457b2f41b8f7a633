"""Graphs over a few hundred points. Matrix products run in float64, which keeps TF32 out."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import fused
from torchsal.ops.maps import stretch


@fused(cpu="graph:likeness")
def likeness(points: Tensor) -> Tensor:
    """(B, N, N): exp(-squared distance) between each two of (B, D, N) centred points."""
    exact = points.double()
    norms = exact.square().sum(1, keepdim=True)
    return torch.baddbmm(norms + norms.mT, exact.mT, exact, beta=-1, alpha=2).to(points.dtype).exp()


@fused(cpu="graph:posterior")
def posterior(alike: Tensor, figure: Tensor, ground: Tensor) -> Tensor:
    """(B, 1, N): the figure's share of each point's density, given two (B, 1, N) weighted samples
    of the points and their (B, N, N) `likeness`."""
    part, rest = _apply(alike, figure), _apply(alike, ground)
    return part / (part + rest)


def neighbors(planes: Tensor, radius: int) -> Tensor:
    """A (B, C, 2r + 1, 2r + 1, G, G) view of the values around each node; zeros beyond the edge."""
    grid = planes.shape[-1]
    return F.pad(planes, (radius,) * 4).unfold(2, grid, 1).unfold(3, grid, 1)


@fused(cpu="graph:diffusion_matrix")
def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    """(B, N, N): the level of each node of a G×G grid when a unit source flows into another.

    That is the inverse of the graph's Laplacian plus the positive (B, 1, G, G) `leaks`. The `links`
    are symmetric, and laid out as one channel of `neighbors`.
    """
    window, grid = links.shape[1], links.shape[-1]
    places = torch.arange(grid, device=links.device)
    # Nodes outside the window take the zeros that pad it.
    steps = (places - places[:, None] + window // 2).clamp(-1, window)
    rows, columns = places.view(-1, 1, 1, 1), places.view(-1, 1, 1)
    padded = F.pad(links.double(), (0, 0, 0, 0, 0, 1, 0, 1))
    dense = (
        padded[:, steps[:, None, :, None], steps[:, None], rows, columns].flatten(3).flatten(1, 2)
    )
    laplacian = torch.diag_embed(dense.sum(2) + leaks.flatten(1)) - dense
    identity = torch.eye(grid * grid, dtype=torch.float64, device=links.device)
    root = torch.linalg.solve_triangular(
        torch.linalg.cholesky_ex(laplacian).L, identity, upper=False
    )
    return (root.mT @ root).to(links.dtype)


@fused(cpu="graph:settle")
def settle(
    spread: Tensor, evidence: Tensor, areas: Tensor, threshold: float, rise: float, steepness: float
) -> Tensor:
    """(B, 1, N): diffuse evidence by a `diffusion_matrix`, stretch it to [0, 1], and cut it with a
    sigmoid at `threshold` plus `rise` times its mean. The (B, 1, N) areas have mean 1."""
    levels = stretch(_apply(spread, areas * evidence))
    mean = (areas * levels).mean(2, keepdim=True)
    return torch.sigmoid(steepness * (levels.sub(mean, alpha=rise) - threshold))


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(B, N, N) matrices times (B, 1, N) vectors, with no matrix product for TF32 to round."""
    return (matrices * vectors).sum(2)[:, None]
