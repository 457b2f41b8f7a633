"""Gaussian rarity from a fixed number of landmarks, as an ONNX graph cannot choose how many."""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.tolerances import KERNEL_NOISE

_LANDMARKS = 16
# So few fit the density of CIELab windows only if the Gaussian is this wide for a window's side.
_LEAST_SIGMA_A_SIDE = 30
# A strip of so many pixels stays in the cache, but each adds nodes.
_LEAST_STRIP, _MOST_STRIPS = 2**12, 24


def rarity(planes: Tensor, positions: Tensor, window: int, sigma: float) -> Tensor:
    height, width = planes.shape[2:]
    is_accurate = window <= 3 and sigma >= _LEAST_SIGMA_A_SIDE * window
    is_useful = positions.shape[0] > _LANDMARKS and min(height, width) > window // 2
    # Another kind of graph may run under a TF32 switch.
    if not (is_accurate and is_useful and torch.onnx.is_in_onnx_export()):
        return NotImplemented
    places, size = positions[:, 0] * width + positions[:, 1], window**2 + 1
    centers = planes.reshape(-1, 1, height * width).index_select(2, places).mean(2, keepdim=True)
    sources, firsts = _lifted((planes.reshape(-1, height, width) - centers) / sigma, window)
    samples = sources.flatten(1).index_select(1, (firsts * width + places).flatten())
    samples = samples.unflatten(1, (size, -1))
    # (2s, -1)·(x, |x|²) is -|x - s|², but for a term -|s|² that goes with the weights.
    duals, norms = F.pad(2 * samples[:, :-1].mT, (0, 1), value=-1), samples[:, -1:]
    pivots, weights = _landmarks((duals @ samples - norms.mT).exp())
    landmarks = duals.gather(1, pivots.expand(-1, -1, size))
    weights, densities = weights * (-norms.gather(2, pivots.mT)).exp(), []
    length = max(_LEAST_STRIP // width, 1 + height // _MOST_STRIPS)
    for rows in (firsts + torch.arange(height, device=planes.device)).split(length, 1):
        windows = sources.index_select(1, rows.flatten()).view(-1, size, rows.shape[1] * width)
        densities.append(weights @ (landmarks @ windows).exp())
    return (1 - torch.cat(densities, 2)).view(planes.shape)


def _lifted(planes: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """Rows that hold each value of the windows of (N, H, W) planes, and then their squared norms;
    and the (w² + 1, 1) row at which each of these starts.

    Gathering whole rows is far quicker than a convolution, or than a slice for each value.
    """
    height, width = planes.shape[1:]
    padded = F.pad(planes, (window // 2,) * 4, "reflect")
    shifts = [padded[..., x : x + width] for x in range(window)]
    across = functools.reduce(torch.add, (shift * shift for shift in shifts))
    norms = functools.reduce(torch.add, (across[:, y : y + height] for y in range(window)))
    firsts = [x * padded.shape[1] + y for x in range(window) for y in range(window)]
    firsts.append(window * padded.shape[1])
    return torch.cat([*shifts, norms], 1), torch.tensor(firsts, device=planes.device)[:, None]


def _landmarks(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, m, 1) pivots of a partial Cholesky factor of each kernel matrix; (N, 1, m) weights.

    Beside each row of the factor stands its recipe from the pivots' rows of the kernel matrix.
    """
    count = kernel.shape[1]
    slots = torch.eye(_LANDMARKS, dtype=kernel.dtype, device=kernel.device)
    errors = F.pad(kernel.mean(1, keepdim=True), (0, _LANDMARKS))
    # As though the diagonal were raised by the noise, which bounds the weights.
    variances = F.pad(torch.ones_like(kernel[:, :1]), (0, _LANDMARKS), value=torch.inf)
    rows, factor, pivots = F.pad(kernel, (0, _LANDMARKS)), torch.zeros_like(errors), []
    for slot in F.pad(slots, (count, 0)):
        spreads = variances.abs() + KERNEL_NOISE
        pivot = (errors * errors / spreads).argmax(2, keepdim=True)
        overlaps = factor.gather(2, pivot.expand(-1, factor.shape[1], -1))
        row = rows.gather(1, pivot.expand_as(errors)) + slot - overlaps.mT @ factor
        length = spreads.gather(2, pivot).sqrt()
        row = row / length
        errors = errors - row * (errors.gather(2, pivot) / length)
        factor, variances = torch.cat([factor, row], 1), variances - row * row
        pivots.append(pivot)
    return torch.cat(pivots, 1), -errors[..., count:]
