"""How unlike a set of sampled neighbourhoods each pixel's own neighbourhood is."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import block_length, fused, opaque
from torchsal.ops.filters import mirror
from torchsal.ops.patches import grid_positions


def _window(samples: Tensor) -> int:
    return math.isqrt(samples.shape[-1])


def _fake(planes: Tensor, samples: Tensor, sigma: float) -> Tensor:
    margin = _window(samples) - 1
    return planes.new_empty(planes.shape[0], planes.shape[1] - margin, planes.shape[2] - margin)


def _groups(planes: Tensor, *others: Tensor) -> "zip[tuple[Tensor, ...]]":
    """As many planes at a time as fill a block with their pairs of pixel and sample."""
    length = block_length(planes.shape[1] * planes.shape[2] * others[0].shape[1], planes)
    return zip(*(tensor.split(length) for tensor in (planes, *others)), strict=True)


def _lift(planes: Tensor, samples: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
    """Rows (x, 1, |x|²) and (2s, -|s|², -1), whose products are -|x - s|², in units of sigma.

    Float64 survives the cancellation, and no TF32 switch applies to it.
    """
    window = _window(samples)
    x = F.unfold(planes[:, None], window).mT.double() / sigma
    s = samples.double() / sigma
    x_norms, s_norms = x.square().sum(-1, keepdim=True), s.square().sum(-1, keepdim=True)
    return (
        torch.cat([x, torch.ones_like(x_norms), x_norms], -1),
        torch.cat([2 * s, -s_norms, -torch.ones_like(s_norms)], -1),
    )


def _likelihoods(pixels: Tensor, samples: Tensor) -> Iterator[Tensor]:
    """exp(-|x - s|²) for one block of lifted pixels after another."""
    for block in pixels.split(block_length(samples.shape[0] * samples.shape[1], pixels), 1):
        yield (block @ samples.mT).exp_()


def _backward(
    grad: Tensor, result: Tensor, planes: Tensor, samples: Tensor, sigma: float
) -> list[Tensor]:
    return list(rarity_gradients(grad, planes, samples, sigma))


@fused(cpu="density:rarity_gradients", cuda="density:rarity_gradients")
def rarity_gradients(
    grad: Tensor, planes: Tensor, samples: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    """Of the planes and the samples, given that of `rarity` and its arguments."""
    count, taps = samples.shape[1:]
    to_planes, to_samples = [], []
    for plane_group, sample_group, grad_group in _groups(planes, samples, grad):
        x, s = _lift(plane_group, sample_group, sigma)
        weights = grad_group.flatten(1)[..., None].double() * (2 / count / sigma)
        # The constant columns of the lifted rows yield the plain sums of the likelihoods.
        weighted, over_samples, over_pixels, done = weights * x, [], torch.zeros_like(s), 0
        for block in _likelihoods(x, s):
            over_samples.append(block @ s)
            over_pixels.baddbmm_(block.mT, weighted[:, done : done + block.shape[1]])
            done += block.shape[1]
        sums = torch.cat(over_samples, 1)
        to_windows = -weights * (x[..., :taps] * sums[..., -1:] + sums[..., :taps] / 2)
        to_planes.append(F.fold(to_windows.mT.to(grad.dtype), planes.shape[1:], _window(samples)))
        to_samples.append(
            s[..., :taps] / 2 * over_pixels[..., taps, None] - over_pixels[..., :taps]
        )
    return torch.cat(to_planes)[:, 0], torch.cat(to_samples).to(grad.dtype)


@opaque(
    fake=_fake,
    backward=_backward,
    gradients=("planes", "samples"),
    cpu="density:rarity",
    cuda="density:rarity",
)
def rarity(planes: Tensor, samples: Tensor, sigma: float) -> Tensor:
    """One minus the Gaussian density of each w×w window of (N, H, W) planes: (N, H-w+1, W-w+1).

    The density of a window x is the mean of exp(-|x - s|² / sigma²) over its plane's samples s,
    which are (N, n, w²).
    """
    parts = []
    for plane_group, sample_group in _groups(planes, samples):
        x, s = _lift(plane_group, sample_group, sigma)
        densities = [block.mean(-1) for block in _likelihoods(x, s)]
        parts.append((1 - torch.cat(densities, 1)).to(planes.dtype))
    return torch.cat(parts).unflatten(1, (planes.shape[1] - _window(samples) + 1, -1))


def non_redundancy(planes: Tensor, positions: Tensor, window: int, sigma: float) -> Tensor:
    """The rarity of every pixel of (B, C, H, W) planes, channel by channel, with mirrored borders.

    The samples are the windows around `positions`, which are (n, 2) rows and columns.
    """
    padded = mirror(planes, window // 2).flatten(0, 1)
    cells = positions[:, None] + grid_positions(window, window, positions)
    samples = padded[:, cells[..., 0], cells[..., 1]]
    return rarity(padded, samples, float(sigma)).view(planes.shape)


def sample_positions(
    height: int, width: int, count: int, seed: int, device: torch.device
) -> Tensor:
    """(n, 2) rows and columns, each uniform over the image; every pixel once if `count` allows.

    They form a golden-ratio lattice that `seed` shifts. It covers the image more evenly than
    independent draws, and its integer arithmetic is the same on every device.
    """
    if count >= height * width:
        return grid_positions(height, width, torch.empty(0, dtype=torch.int64, device=device))
    unit = 2**20
    down, across = divmod((seed + 1) * 0x9E3779B97F4A7C15 % 2**64 >> 24, unit)
    steps = torch.arange(count, device=device)
    rows = (steps * unit + down) * height // (count * unit)
    columns = (steps * 648_055 + across) % unit * width // unit
    return torch.stack([rows, columns], 1)
