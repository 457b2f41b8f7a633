"""The energy of an image's wavelet details, level by level, and how rare it is at each pixel."""

import math

import torch
from torch import Tensor

from torchsal.kernels.tolerances import RIDGE
from torchsal.ops.constants import constant
from torchsal.ops.dispatch import fused
from torchsal.ops.filters import pad
from torchsal.ops.maps import widened


@fused(cpu="details:detail_rarity")
def detail_rarity(planes: Tensor, taps: tuple[float, ...], levels: int) -> tuple[Tensor, Tensor]:
    """Two (B, 1, H, W) maps of the squared details up to each level of (B, C, H, W) planes.

    The first sums each level's greatest channel. The second is the negative log density of all of
    a pixel's squares, under the Gaussian that fits them. `taps` is the wavelet's low-pass filter.
    """
    exact = widened(planes)  # The levels are so alike that their covariance needs it.
    vertical, horizontal = (_cascade(size, taps, levels, exact) for size in planes.shape[-2:])
    # The details up to a level are the image less what its approximation reconstructs.
    squares = [
        (exact - up @ (down @ exact @ left.T @ right.T)).square()
        for (down, up), (left, right) in zip(vertical, horizontal, strict=True)
    ]
    greatest = torch.stack([level.amax(1, keepdim=True) for level in squares]).sum(0)
    features = torch.cat(squares, 1).flatten(2)
    rarity = _negative_log_density(features - features.mean(2, keepdim=True))
    return greatest.to(planes.dtype), rarity.view(greatest.shape).to(planes.dtype)


def _cascade(
    size: int, low_pass: tuple[float, ...], levels: int, like: Tensor
) -> list[tuple[Tensor, Tensor]]:
    """For each level, the matrices from a signal to its approximation and back."""
    taps, margin = constant((*low_pass, 0.0), like), len(low_pass) - 1
    analysis = synthesis = torch.eye(size, dtype=like.dtype, device=like.device)
    cascade = []
    for _ in range(levels):
        inputs = torch.arange(-margin, size + margin, device=like.device)
        size = (size + margin) // 2
        lags = 2 * torch.arange(size, device=like.device)[:, None] + 1 - inputs
        step = taps[lags.where((lags >= 0) & (lags <= margin), margin + 1)]
        analysis = step @ pad(analysis, margin, margin, -2, "symmetric")
        synthesis = synthesis @ step[:, margin:-margin].T
        cascade.append((analysis, synthesis))
    return cascade


def _negative_log_density(features: Tensor) -> Tensor:
    """(B, N): how unlikely each of (B, D, N) centred vectors is under their fitted Gaussian."""
    _, depth, count = features.shape
    identity = torch.eye(depth, dtype=features.dtype, device=features.device)
    covariance = features @ features.mT / max(count - 1, 1) + RIDGE * identity
    root = torch.linalg.cholesky_ex(covariance).L
    whitened = torch.linalg.solve_triangular(root, identity, upper=False) @ features
    log_volume = (root.diagonal(0, 1, 2) * math.sqrt(2 * math.pi)).log().sum(1, keepdim=True)
    return whitened.square_().sum(1) / 2 + log_volume
