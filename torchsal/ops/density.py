"""How unlike a set of sampled neighbourhoods each pixel's own neighbourhood is."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import block_length, fused, is_exporting, opaque
from torchsal.ops.filters import mirror
from torchsal.ops.linalg import product
from torchsal.ops.patches import grid_positions

# Under this, in CIELab units, |x|² + |s|² - 2x·s cancels beyond what float32 holds.
_NARROW_SIGMA = 5


def _groups(planes: Tensor, positions: Tensor, window: int) -> tuple[Tensor, ...]:
    """(N, 1, H, W) planes, as many at a time as fill a block with their pairs."""
    planes = planes.flatten(0, 1)[:, None]
    pairs = planes.shape[2] * planes.shape[3] * max(positions.shape[0], window**2)
    return (planes,) if is_exporting() else planes.split(block_length(pairs, planes))


def _windows(planes: Tensor, places: Tensor, window: int, sigma: float) -> tuple[Tensor, Tensor]:
    """The (N, H·W, w²) windows and the (N, n, w²) samples, about the first, in units of sigma."""
    centers = planes.flatten(2)[..., places[:1], None]
    padded = mirror((planes - centers.detach()) / sigma, window // 2)
    windows = padded.unfold(2, window, 1).unfold(3, window, 1).flatten(4).flatten(1, 3)
    return windows, windows[:, places]


def _exponents(windows: Tensor, samples: Tensor, sigma: float) -> Iterator[Tensor]:
    """-|x - s|² of every pair, for one block of windows after another."""
    planes = 1 if is_exporting() else samples.shape[0]
    length = block_length(planes * samples.shape[1], windows)
    if sigma < _NARROW_SIGMA and windows.dtype != torch.float64:
        for block in windows.split(max(1, length // samples.shape[2]), 1):
            yield -(block[:, :, None] - samples[:, None]).square().sum(-1)
        return
    lifted = torch.cat([windows, _with_ones(windows.square().sum(-1, keepdim=True))], -1)
    others = F.pad(2 * samples, (0, 1), value=-1), -samples.square().sum(-1, keepdim=True)
    columns = torch.cat(others, -1).mT
    for block in lifted.split(length, 1):
        yield product(block, columns)


def _with_ones(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 1), value=1)


def _places(positions: Tensor, planes: Tensor) -> Tensor:
    return positions[:, 0] * planes.shape[-1] + positions[:, 1]


@fused(cpu="density:rarity_gradient", cuda="density:rarity_gradient")
def rarity_gradient(
    grad: Tensor, planes: Tensor, positions: Tensor, window: int, sigma: float
) -> Tensor:
    """Of the planes, given that of `rarity` and its arguments. It keeps no matrix of pairs."""
    places, parts = _places(positions, planes), []
    groups = (_groups(x, positions, window) for x in (planes, grad * (2 / len(places) / sigma)))
    for group, weights in zip(*groups, strict=True):
        x, s = map(_with_ones, _windows(group, places, window, sigma))
        weights = weights.reshape(len(group), -1, 1)
        weighted, over_samples, over_pixels, done = weights * x, [], torch.zeros_like(s), 0
        for block in map(Tensor.exp_, _exponents(x[..., :-1], s[..., :-1], sigma)):
            over_samples.append(product(block, s))
            over_pixels += product(block.mT, weighted[:, done : done + block.shape[1]])
            done += block.shape[1]
        sums = weights * torch.cat(over_samples, 1)
        slopes = (x * sums[..., -1:] - sums).index_add_(
            1, places, s * over_pixels[..., -1:] - over_pixels
        )
        parts.append(_fold(slopes[..., :-1], planes.shape[2], planes.shape[3], window))
    return torch.cat(parts).view(planes.shape)


def _fold(windows: Tensor, height: int, width: int, window: int) -> Tensor:
    """Add each value of (N, H·W, w²) windows to the pixel from which it came."""
    pixels = torch.arange(height * width, device=windows.device).view(1, 1, height, width)
    sources = mirror(pixels, window // 2)
    padded = F.fold(windows.mT, sources.shape[2:], window).flatten(1)
    return padded.new_zeros(len(padded), height * width).index_add_(1, sources.flatten(), padded)


@opaque(
    fake=lambda planes, *_: planes.new_empty(planes.shape),
    backward=lambda grad, result, *arguments: [rarity_gradient(grad, *arguments)],
    gradients=("planes",),
    cpu="density:rarity",
    cuda="density:rarity",
    export="density:rarity",
)
def rarity(planes: Tensor, positions: Tensor, window: int, sigma: float) -> Tensor:
    """One minus the Gaussian density of the window around each pixel of (B, C, H, W) planes.

    The density of a window x is the mean of exp(-|x - s|² / sigma²) over its plane's samples s: the
    windows around `positions`, which are (n, 2) rows and columns. The borders are mirrored.
    """
    places, parts = _places(positions, planes), []
    for group in _groups(planes, positions, window):
        blocks = _exponents(*_windows(group, places, window, sigma), sigma)
        # Subtracted before the mean, for a faint plane's sake. `expm1` takes five times as long.
        parts.append(torch.cat([(1 - block.exp_()).mean(-1) for block in blocks], 1))
    return torch.cat(parts).view(planes.shape)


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
