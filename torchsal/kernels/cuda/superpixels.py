"""Soft superpixels, with each pixel's nine shares in registers."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import after, noise
from torchsal.kernels.superpixels import FALLOFFS, HOME_SHARE, by_sums

_FALLOFFS, _HOME = tl.constexpr(FALLOFFS), tl.constexpr(HOME_SHARE)
_BLOCK = 128


@triton.jit
def _read(
    planes: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    CHANNELS: tl.constexpr,
    GRID: tl.constexpr,
    CELL: tl.constexpr,
) -> tl.tuple:
    """The places of pixels (y, x), in cells from the first one's middle, and then their planes."""
    pixels = ((y + 0.5) * (1 / CELL) - 0.5, (x + 0.5) * (1 / CELL) - 0.5)
    for channel in tl.static_range(CHANNELS):
        pixels += (tl.load(planes + (channel * GRID * CELL + y) * GRID * CELL + x),)
    return pixels


@triton.jit
def _center(centers: tl.tensor, at: tl.tensor, AXIS: tl.constexpr, GRID: tl.constexpr) -> tl.tensor:
    """One coordinate of the superpixels with the indices `at`, like a pixel's."""
    value = tl.load(centers + AXIS * GRID * GRID + at)
    if AXIS < 2:
        value += at // GRID if AXIS == 0 else at % GRID
    return value


@triton.jit
def _softmax(
    pixels: tl.tuple, centers: tl.tensor, row: tl.tensor, column: tl.tensor, GRID: tl.constexpr
) -> tl.tuple:
    """The nine shares of pixels in the cells (row, column), less the home share; and the indices of
    those superpixels. One beyond the edge has no share, and the index of the cell's own."""
    logits, indices, most = (), (), tl.full(pixels[0].shape, float("-inf"), tl.float32)
    for k in tl.static_range(9):
        down, across = row + (k // 3 - 1), column + (k % 3 - 1)
        real = (down >= 0) & (down < GRID) & (across >= 0) & (across < GRID)
        indices += (tl.where(real, down * GRID + across, row * GRID + column),)
        logit = tl.where(real, 0.0, float("-inf"))
        for axis in tl.static_range(5):
            step = pixels[axis] - _center(centers, indices[k], axis, GRID)
            logit -= step * step * _FALLOFFS[axis]
        logits += (logit,)
        most = tl.maximum(most, logit)
    powers, shares, total = (), (), tl.zeros_like(most)
    for k in tl.static_range(9):
        powers += (tl.exp(logits[k] - most),)
        total += powers[k]
    for k in tl.static_range(9):
        shares += (powers[k] * ((1 - _HOME) / total),)
    return shares, indices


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
    pixels = _read(planes, y, x, CHANNELS, GRID, CELL)
    shares, indices = _softmax(pixels, centers, y // CELL, x // CELL, GRID)
    share = tl.where(indices[4] == own, _HOME, 0.0)
    for k in tl.static_range(9):
        share += tl.where(indices[k] == own, shares[k], 0.0)
    share = tl.where(real, share, 0.0)
    area = tl.sum(share)
    tl.store(areas + tl.program_id(0), area / (CELL * CELL))
    out += image * (2 + CHANNELS) * GRID * GRID + own
    tl.store(out, tl.sum(share * (pixels[0] - row)) / area)
    tl.store(out + GRID * GRID, tl.sum(share * (pixels[1] - column)) / area)
    for axis in tl.static_range(2, 2 + CHANNELS):
        tl.store(out + axis * GRID * GRID, tl.sum(share * pixels[axis]) / area)


@triton.jit
def _paint(
    planes: tl.tensor,
    centers: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    depth: int,
    GRID: tl.constexpr,
    CELL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    SIDE: tl.constexpr = GRID * CELL
    blocks = tl.cdiv(SIDE * SIDE, BLOCK)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.minimum(tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK), SIDE * SIDE - 1)
    planes += image * 3 * SIDE * SIDE
    centers += image * depth * GRID * GRID
    values += image * GRID * GRID
    y, x = at // SIDE, at % SIDE
    pixels = _read(planes, y, x, 3, GRID, CELL)
    shares, indices = _softmax(pixels, centers, y // CELL, x // CELL, GRID)
    painted = tl.load(values + indices[4]) * _HOME
    for k in tl.static_range(9):
        painted += shares[k] * tl.load(values + indices[k])
    tl.store(out + image * SIDE * SIDE + at, painted)


@triton.jit
def _reverse(
    planes: tl.tensor,
    centers: tl.tensor,
    weights: tl.tensor | None,
    values: tl.tensor,
    to_planes: tl.tensor,
    parts: tl.tensor,
    depth: int,
    CHANNELS: tl.constexpr,
    GRID: tl.constexpr,
    CELL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The gradients of the sum of share × (a pixel's factors · a superpixel's `values`).

    The factors are its weight; or else 1, its place and its planes. A program takes one cell.
    `parts[image, k]` gets what its neighbour k is due: by the centre, and last by the value.
    """
    SIDE: tl.constexpr = GRID * CELL
    COUNT: tl.constexpr = GRID * GRID
    image, own = (tl.program_id(0) // COUNT).to(tl.int64), tl.program_id(0) % COUNT
    inside, i = tl.arange(0, BLOCK) < CELL * CELL, tl.arange(0, BLOCK) % (CELL * CELL)
    y, x = own // GRID * CELL + i // CELL, own % GRID * CELL + i % CELL
    centers += image * depth * COUNT
    pixels = _read(planes + image * CHANNELS * SIDE * SIDE, y, x, CHANNELS, GRID, CELL)
    shares, indices = _softmax(pixels, centers, own // GRID, own % GRID, GRID)
    if weights is None:
        factors = (1.0,)
        factors += pixels
    else:
        factors = (tl.load(weights + (image * SIDE + y) * SIDE + x),)
    values += image * len(factors) * COUNT

    # Measured from the home cell's, so that equal neighbours pull not at all.
    worths, mean = (), tl.zeros((BLOCK,), tl.float32)
    for k in tl.static_range(9):
        worth = tl.zeros_like(mean)
        for j in tl.static_range(len(factors)):
            plane = values + j * COUNT
            worth += factors[j] * (tl.load(plane + indices[k]) - tl.load(plane + own))
        worths += (worth,)
        mean += shares[k] * worth / (1 - _HOME)
    pulls, parts = (), parts + image * 9 * (depth + 1) * COUNT
    for k in tl.static_range(9):
        pulls += (tl.where(inside, 2 * shares[k] * (worths[k] - mean), 0.0),)
        part, real = parts + k * (depth + 1) * COUNT + indices[k], (indices[k] != own) | (k == 4)
        for axis in tl.static_range(5):
            step = pixels[axis] - _center(centers, indices[k], axis, GRID)
            tl.store(part + axis * COUNT, tl.sum(pulls[k] * step) * _FALLOFFS[axis], real)
        if weights is not None:
            given = tl.where(inside, (shares[k] + _HOME * (k == 4)) * factors[0], 0.0)
            tl.store(part + depth * COUNT, tl.sum(given), real)

    for channel in tl.static_range(CHANNELS):
        slope = tl.zeros_like(mean)
        for k in tl.static_range(9):
            if channel < 3:
                step = _center(centers, indices[k], 2 + channel, GRID) - pixels[2 + channel]
                slope += pulls[k] * step * _FALLOFFS[2]
            if weights is None:
                value = tl.load(values + (3 + channel) * COUNT + indices[k])
                slope += (shares[k] + _HOME * (k == 4)) * value
        tl.store(to_planes + ((image * CHANNELS + channel) * SIDE + y) * SIDE + x, slope, inside)


def pool(planes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    (batch, channels, side, _), (depth, grid, _) = planes.shape, centers.shape[1:]
    out, areas = (planes.new_empty(batch, count, grid, grid) for count in (2 + channels, 1))
    block = triton.next_power_of_2(9 * (side // grid) ** 2)
    inputs = planes.contiguous(), centers.contiguous()
    layout = depth, channels, grid, side // grid, block
    _pool[(batch * grid * grid,)](*inputs, out, areas, *layout, num_warps=max(1, block // 128))
    return out, areas


def paint(planes: Tensor, centers: Tensor, values: Tensor) -> Tensor:
    (batch, depth, grid, _), side = centers.shape, planes.shape[-1]
    out = planes.new_empty(batch, 1, side, side)
    inputs = (x.contiguous() for x in (planes, centers, values))
    layout = depth, grid, side // grid, _BLOCK
    _paint[(batch * triton.cdiv(side * side, _BLOCK),)](*inputs, out, *layout)
    return out


def pool_backward(*given: Tensor) -> tuple[Tensor, ...]:
    *results, planes, centers = given
    return _gradients(planes, centers, None, by_sums(planes.shape[-1], *results))[:2]


def paint_backward(
    grad: Tensor, planes: Tensor, centers: Tensor, values: Tensor
) -> tuple[Tensor, ...]:
    return _gradients(planes, centers, grad.contiguous(), values)


def _gradients(
    planes: Tensor, centers: Tensor, weights: Tensor | None, values: Tensor
) -> tuple[Tensor, ...]:
    (batch, channels, side, _), (depth, grid, _) = planes.shape, centers.shape[1:]
    out = planes.new_empty(planes.shape), planes.new_zeros(batch, 9, depth + 1, grid, grid)
    block = triton.next_power_of_2((side // grid) ** 2)
    inputs = planes.contiguous(), centers.contiguous(), weights, values.contiguous()
    layout = depth, channels, grid, side // grid, block
    _reverse[(batch * grid * grid,)](*inputs, *out, *layout, num_warps=max(1, block // 128))
    return out[0], *out[1].sum(1).split([depth, 1], 1)


def _trial(device: str) -> tuple[Tensor, Tensor]:
    return 9 * noise(device, 2, 3, 6, 6), noise(device, 2, 5, 2, 2)


def _paint_trial(device: str) -> tuple[Tensor, ...]:
    return *_trial(device), noise(device, 2, 1, 2, 2)


TRIALS = {
    pool: _trial,
    paint: _paint_trial,
    pool_backward: after(pool, _trial),
    paint_backward: lambda device: (noise(device, 2, 1, 6, 6), *_paint_trial(device)),
}
