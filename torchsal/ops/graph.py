"""Dense graphs over a few hundred points. Float64 keeps TF32 out of their matrix products."""

import torch
from torch import Tensor


def squared_distances(points: Tensor, offset: float) -> Tensor:
    """(B, N, N): `offset` plus the squared distance between each two of (B, N, D) points."""
    norms = points.square().sum(-1, keepdim=True) + offset / 2
    ones = torch.ones_like(norms)
    return torch.cat([-2 * points, norms, ones], -1) @ torch.cat([points, ones, norms], -1).mT


def likeness(points: Tensor) -> Tensor:
    """(B, N, N): exp(-distance) between each two of (B, N, D) centred points."""
    # The offset outweighs rounding, and keeps the root's gradient finite between equal points.
    return squared_distances(points, 1e-6).sqrt().neg().exp()


def diffusion_factor(links: Tensor, leaks: Tensor) -> Tensor:
    """Prepare `diffuse` for symmetric (B, N, N) link weights and (B, N) positive leaks."""
    return torch.linalg.cholesky_ex(torch.diag_embed(links.sum(-1) + leaks) - links).L


def diffuse(factor: Tensor, sources: Tensor) -> Tensor:
    """(B, N) levels at which each node's source equals its leak plus its flow along the links."""
    halfway = torch.linalg.solve_triangular(factor, sources[..., None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, halfway, upper=True)[..., 0]
