"""Soft superpixels, with each pixel's nine shares in registers."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.superpixels import CELL_STEP, COLOR_STEP, HOME_SHARE

_SETTINGS = (CELL_STEP**-2, COLOR_STEP**-2, HOME_SHARE)
_BLOCK = 128


@triton.jit
def _offset(at: tl.tensor, cell: tl.tensor, CELL: tl.constexpr) -> tl.tensor:
    return (at + 0.5) * (1 / CELL) - (cell + 0.5)


@triton.jit
def _share_of(
    planes: tl.tensor,
    centers: tl.tensor,
    values: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    GRID: tl.constexpr,
    CELL: tl.constexpr,
    SETTINGS: tl.constexpr,
    ONE: tl.constexpr,
) -> tl.tensor:
    """The superpixels' `values`, weighed by the shares of pixels (y, x) of one image.

    With `ONE`, `values` is the index of a superpixel, and the result is the share in that one.
    """
    SIDE: tl.constexpr = GRID * CELL
    colors = ()
    for channel in tl.static_range(3):
        colors += (tl.load(planes + (channel * SIDE + y) * SIDE + x),)
    logits, parts, most = (), (), tl.full(y.shape, float("-inf"), tl.float32)
    for k in tl.static_range(9):
        row, column = y // CELL + (k // 3 - 1), x // CELL + (k % 3 - 1)
        real = (row >= 0) & (row < GRID) & (column >= 0) & (column < GRID)
        at = tl.where(real, row * GRID + column, 0)
        down = _offset(y, row, CELL) - tl.load(centers + at)
        across = _offset(x, column, CELL) - tl.load(centers + GRID * GRID + at)
        logit = (down * down + across * across) * -SETTINGS[0]
        for channel in tl.static_range(3):
            step = colors[channel] - tl.load(centers + (2 + channel) * GRID * GRID + at)
            logit -= step * step * SETTINGS[1]
        logits += (tl.where(real, logit, float("-inf")),)
        parts += ((at == values).to(tl.float32) if ONE else tl.load(values + at),)
        most = tl.maximum(most, logits[k])
    total, weighed = tl.zeros_like(most), tl.zeros_like(most)
    for k in tl.static_range(9):
        share = tl.exp(logits[k] - most)
        total += share
        weighed += share * parts[k]
    return (1 - SETTINGS[2]) * weighed / total + SETTINGS[2] * parts[4]


@triton.jit
def _pool(
    planes: tl.tensor,
    centers: tl.tensor,
    out: tl.tensor,
    areas: tl.tensor,
    depth: int,
    CHANNELS: tl.constexpr,
    GRID: tl.constexpr,
    CELL: tl.constexpr,
    SETTINGS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program gathers one superpixel from its nine cells, so nothing is added atomically."""
    SIDE: tl.constexpr = GRID * CELL
    image, own = (tl.program_id(0) // (GRID * GRID)).to(tl.int64), tl.program_id(0) % (GRID * GRID)
    row, column = own // GRID, own % GRID
    planes += image * CHANNELS * SIDE * SIDE
    centers += image * depth * GRID * GRID
    i = tl.arange(0, BLOCK)
    y, x = (row - 1) * CELL + i // (3 * CELL), (column - 1) * CELL + i % (3 * CELL)
    real = (i < 9 * CELL * CELL) & (y >= 0) & (y < SIDE) & (x >= 0) & (x < SIDE)
    y, x = tl.where(real, y, 0), tl.where(real, x, 0)
    shares = tl.where(real, _share_of(planes, centers, own, y, x, GRID, CELL, SETTINGS, True), 0.0)
    area = tl.sum(shares)
    tl.store(areas + tl.program_id(0), area / (CELL * CELL))
    out += image * (2 + CHANNELS) * GRID * GRID + own
    tl.store(out, tl.sum(shares * _offset(y, row, CELL)) / area)
    tl.store(out + GRID * GRID, tl.sum(shares * _offset(x, column, CELL)) / area)
    for channel in tl.static_range(CHANNELS):
        values = tl.load(planes + (channel * SIDE + y) * SIDE + x)
        tl.store(out + (2 + channel) * GRID * GRID, tl.sum(shares * values) / area)


@triton.jit
def _paint(
    planes: tl.tensor,
    centers: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    channels: int,
    depth: int,
    GRID: tl.constexpr,
    CELL: tl.constexpr,
    SETTINGS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    SIDE: tl.constexpr = GRID * CELL
    blocks = tl.cdiv(SIDE * SIDE, BLOCK)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.minimum(tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK), SIDE * SIDE - 1)
    planes += image * channels * SIDE * SIDE
    centers += image * depth * GRID * GRID
    values += image * GRID * GRID
    painted = _share_of(planes, centers, values, at // SIDE, at % SIDE, GRID, CELL, SETTINGS, False)
    tl.store(out + image * SIDE * SIDE + at, painted)


def pool(planes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    (batch, channels, side, _), (depth, grid, _) = planes.shape, centers.shape[1:]
    out, areas = (planes.new_empty(batch, count, grid, grid) for count in (2 + channels, 1))
    block = triton.next_power_of_2(9 * (side // grid) ** 2)
    inputs = planes.contiguous(), centers.contiguous()
    layout = depth, channels, grid, side // grid, _SETTINGS, block
    _pool[(batch * grid * grid,)](*inputs, out, areas, *layout, num_warps=max(1, block // 256))
    return out, areas


def paint(planes: Tensor, centers: Tensor, values: Tensor) -> Tensor:
    (batch, channels, side, _), (depth, grid, _) = planes.shape, centers.shape[1:]
    out = planes.new_empty(batch, 1, side, side)
    inputs = (x.contiguous() for x in (planes, centers, values))
    layout = channels, depth, grid, side // grid, _SETTINGS, _BLOCK
    _paint[(batch * triton.cdiv(side * side, _BLOCK),)](*inputs, out, *layout)
    return out


def _trial(device: str) -> tuple[Tensor, Tensor]:
    return 9 * noise(device, 2, 3, 12, 12), noise(device, 2, 5, 4, 4)


TRIALS = {pool: _trial, paint: lambda device: (*_trial(device), noise(device, 2, 1, 4, 4))}
