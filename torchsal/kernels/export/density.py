"""Gaussian rarity from a fixed number of landmarks, as an ONNX graph cannot choose how many."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.tolerances import KERNEL_NOISE

_LANDMARKS = 16
# So few fit the density of CIELab windows only if the Gaussian is this wide for a window's side.
_LEAST_SIGMA_A_SIDE = 30


def rarity(planes: Tensor, positions: Tensor, window: int, sigma: float) -> Tensor:
    height, width = planes.shape[2:]
    is_accurate = window <= 3 and sigma >= _LEAST_SIGMA_A_SIDE * window
    is_useful = positions.shape[0] > _LANDMARKS and min(height, width) > window // 2
    # Another kind of graph may run under a TF32 switch.
    if not (is_accurate and is_useful and torch.onnx.is_in_onnx_export()):
        return NotImplemented
    places = positions[:, 0] * width + positions[:, 1]
    values = planes.reshape(-1, 1, height * width)
    values = (values - values[..., places].mean(2, keepdim=True)) / sigma
    windows = _lifted_windows(values.view(-1, 1, height, width), window)
    samples = windows[..., places]
    # (x, 1, |x|²)·(2s, -|s|², -1) is -|x - s|².
    duals = torch.cat([2 * samples[:, :-2], -samples[:, -1:], -samples[:, -2:-1]], 1).mT
    pivots, weights = _landmarks((duals @ samples).exp())
    landmarks = duals.gather(1, pivots.expand(-1, -1, window**2 + 2))
    return (1 - weights @ (landmarks @ windows).exp()).view(planes.shape)


def _lifted_windows(planes: Tensor, window: int) -> Tensor:
    """(N, w² + 2, H·W): each window's values, then 1, then its squared norm."""
    taps, padded = window**2, F.pad(planes, (window // 2,) * 4, "reflect")
    identity = torch.eye(taps + 2, dtype=planes.dtype, device=planes.device)
    filters = torch.cat([identity[:, :taps], identity[:, -1:].expand(-1, taps)], 1)
    both = torch.cat([padded, padded.square()], 1)
    return F.conv2d(both, filters.view(-1, 2, window, window), identity[-2]).flatten(2)


def _landmarks(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, m, 1) pivots of a partial Cholesky factor of each kernel matrix; (N, 1, m) weights.

    Beside each row of the factor stands its recipe from the pivots' rows of the kernel matrix.
    """
    count = kernel.shape[1]
    slots = torch.eye(_LANDMARKS, dtype=kernel.dtype, device=kernel.device)
    errors = F.pad(kernel.mean(1, keepdim=True), (0, _LANDMARKS))
    # As though the diagonal were raised by the noise, which bounds the weights.
    variances = F.pad(torch.ones_like(kernel[:, :1]), (0, _LANDMARKS), value=torch.inf)
    factor, pivots = torch.zeros_like(errors), []
    planes = torch.arange(kernel.shape[0], device=kernel.device)[:, None]
    rows, slots = F.pad(kernel, (0, _LANDMARKS)), F.pad(slots, (count, 0))
    for slot in slots:
        spreads = variances.abs() + KERNEL_NOISE
        pivot = (errors * errors / spreads).argmax(2, keepdim=True)
        overlaps = factor.gather(2, pivot.expand(-1, factor.shape[1], -1))
        row = rows[planes, pivot[..., 0]] + slot - overlaps.mT @ factor
        length = spreads.gather(2, pivot).sqrt()
        row = row / length
        errors = errors - row * (errors.gather(2, pivot) / length)
        factor, variances = torch.cat([factor, row], 1), variances - row * row
        pivots.append(pivot)
    return torch.cat(pivots, 1), -errors[..., count:]
