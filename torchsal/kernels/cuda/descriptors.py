"""Superpixels' descriptors: a program holds one of an image's two in registers."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.figure import TINY

_TINY = tl.constexpr(TINY)


@triton.jit
def _row(values: tl.tensor, is_chosen: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(is_chosen, values, 0.0), 0, keep_dims=True)


@triton.jit
def _descriptors(
    centers: tl.tensor,
    weights: tl.tensor,
    positions: tl.tensor,
    material: tl.tensor,
    surface: tl.tensor,
    least_detail: float,
    whitening: float,
    power: float,
    grid: int,
    BLOCK: tl.constexpr,
) -> None:
    image, kind, count = (tl.program_id(0) // 2).to(tl.int64), tl.program_id(0) % 2, grid * grid
    d, at = tl.arange(0, 8)[:, None], tl.arange(0, BLOCK)[None, :]
    centers += image * 9 * count
    # The image's two programs share its two axes out between them.
    place = tl.where(kind == 0, at // grid, at % grid) + (1 - grid) * 0.5
    place += tl.load(centers + kind * count + at, at < count, 0.0)
    tl.store(positions + (image * 2 + kind) * count + at, place / grid, at < count)

    real = (d < 7) & (at < count)
    values = tl.load(centers + (2 + d) * count + at, real, 0.0)
    values = tl.where(real & (d >= 3), tl.log(tl.abs(values + least_detail)), values)
    values = tl.where(real, values - tl.sum(values, 1, keep_dims=True) / count, 0.0)
    chroma = tl.sum(tl.where((d == 1) | (d == 2), values * values, 0.0)) / count
    gains = tl.load(weights + kind * 7 + d, d < 7, 0.0)
    points = values * tl.where(kind + d == 0, gains * tl.rsqrt(chroma + 1), gains)

    # Beside an identity matrix, the rows' overlaps are the matrix to be whitened, and Gram-Schmidt
    # applies its inverse Cholesky factor.
    scale = whitening / (tl.sum(points * points) + _TINY * count)
    beside = (d == tl.arange(0, 8)[None, :]).to(tl.float32)
    for done in range(7):
        own, own_beside = _row(points, d == done), _row(beside, d == done)
        overlaps = scale * tl.sum(points * own, 1, keep_dims=True)
        overlaps += tl.sum(beside * own_beside, 1, keep_dims=True)
        pivot = _row(overlaps, d == done)
        shares = tl.where(d > done, overlaps / pivot, tl.where(d == done, 1 - tl.rsqrt(pivot), 0.0))
        points, beside = points - shares * own, beside - shares * own_beside
    points *= tl.exp(-power * tl.log(tl.sum(points * points) / count + 1))
    out = material if kind == 0 else surface
    tl.store(out + (image * 7 + d) * count + at, points, real)


def descriptors(
    centers: Tensor, weights: Tensor, least_detail: float, whitening: float, power: float
) -> tuple[Tensor, Tensor, Tensor]:
    batch, _, grid, _ = centers.shape
    positions, material, surface = (centers.new_empty(batch, n, grid * grid) for n in (2, 7, 7))
    tensors = centers.contiguous(), weights.contiguous(), positions, material, surface
    settings = least_detail, whitening, power, grid, triton.next_power_of_2(grid * grid)
    _descriptors[(2 * batch,)](*tensors, *settings, num_warps=8)
    return positions, material, surface


TRIALS = {
    descriptors: lambda device: (noise(device, 2, 9, 12, 12), noise(device, 2, 7), 1.4, 4.6, 0.3)
}
