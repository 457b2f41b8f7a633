"""The tests for a plain ground and a table top. A program takes an image."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels import backdrops as limits
from torchsal.kernels.cuda.trials import noise

_PLAIN, _PLAIN_BORDER = tl.constexpr(limits.PLAIN), tl.constexpr(limits.PLAIN_BORDER)
_BUSY, _FAINT = tl.constexpr(limits.BUSY), tl.constexpr(limits.FAINT)
_CELLS, _LEAST_CALM = tl.constexpr(limits.CELLS), tl.constexpr(limits.LEAST_CALM)
_LEAST_MIXED, _THING = tl.constexpr(limits.LEAST_MIXED), tl.constexpr(limits.THING)
_LEAST_THINGS, _SOLID = tl.constexpr(limits.LEAST_THINGS), tl.constexpr(limits.SOLID)
_MOST_ON_BORDER, _BLOCK = tl.constexpr(limits.MOST_ON_BORDER), tl.constexpr(2048)


@triton.jit
def _border(
    plane: tl.tensor, border: tl.tensor, COUNT: tl.constexpr, SIZE: tl.constexpr
) -> tl.tuple:
    """A plane's values on the border, and which of them are no padding."""
    real = tl.arange(0, SIZE) < COUNT
    return tl.load(plane + tl.load(border + tl.arange(0, SIZE), real, 0)), real


@triton.jit
def _median(values: tl.tensor, real: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    """The greatest value with at most half of them below it, by halving the open range."""
    low = tl.min(tl.where(real, values, float("inf")))
    high = tl.max(tl.where(real, values, float("-inf")))
    while low < high:
        middle = 0.5 * low + 0.5 * high
        is_below = real & ((values < middle) | (values == low))
        is_below &= values < high
        if tl.sum(is_below.to(tl.int32)) > COUNT // 2:
            high = tl.max(tl.where(is_below, values, float("-inf")))
        else:
            low = tl.min(tl.where(real & ~is_below, values, float("inf")))
    return low


@triton.jit
def _border_median(
    planes: tl.tensor,
    out: tl.tensor,
    border: tl.tensor,
    SIDE: tl.constexpr,
    COUNT: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    values, real = _border(
        planes + tl.program_id(0).to(tl.int64) * SIDE * SIDE, border, COUNT, SIZE
    )
    tl.store(out + tl.program_id(0), _median(values, real, COUNT))


@triton.jit
def _has_plain_border(
    lab: tl.tensor,
    out: tl.tensor,
    border: tl.tensor,
    SIDE: tl.constexpr,
    COUNT: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    lab += tl.program_id(0).to(tl.int64) * 3 * SIDE * SIDE
    distances = tl.zeros((SIZE,), tl.float32)
    for channel in range(3):
        values, real = _border(lab + channel * SIDE * SIDE, border, COUNT, SIZE)
        steps = values - _median(values, real, COUNT)
        distances += tl.where(real, steps * steps, float("inf"))
    near = tl.sum((distances < _PLAIN * _PLAIN).to(tl.int32))
    tl.store(out + tl.program_id(0), near >= _PLAIN_BORDER * COUNT)


@triton.jit
def _is_cluttered(
    lab: tl.tensor,
    smooth: tl.tensor,
    out: tl.tensor,
    border: tl.tensor,
    SIDE: tl.constexpr,
    COUNT: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    first = tl.program_id(0).to(tl.int64) * 3 * SIDE * SIDE
    sharp, real = _border(lab + first, border, COUNT, SIZE)
    soft, _ = _border(smooth + first, border, COUNT, SIZE)
    cell: tl.constexpr = SIDE // (4 * _CELLS)
    most = (_median(tl.abs(sharp - soft), real, COUNT) + _FAINT) * (_BUSY * cell * cell)
    sixteenth, i = tl.arange(0, 16)[:, None], tl.arange(0, 256)[None, :]
    y, x = sixteenth // 4 * _CELLS + i // _CELLS, sixteenth % 4 * _CELLS + i % _CELLS
    inside, cells = i < _CELLS * _CELLS, tl.zeros((16, 256), tl.float32)
    for down in range(cell):
        for across in range(cell):
            at = first + (y * cell + down) * SIDE + x * cell + across
            cells += tl.abs(tl.load(lab + at, inside, 0.0) - tl.load(smooth + at, inside, 0.0))
    calm = tl.sum((inside & (cells < most)).to(tl.int32), 1)
    is_mixed = (tl.sum(cells, 1) > most * _CELLS * _CELLS) & (calm > _LEAST_CALM)
    tl.store(out + tl.program_id(0), tl.sum(is_mixed.to(tl.int32)) >= _LEAST_MIXED)


@triton.jit
def _contrasts(colors: tl.tensor, table: tl.tensor, out: tl.tensor, AREA: tl.constexpr) -> None:
    image = tl.program_id(0).to(tl.int64)
    total, count = tl.zeros((_BLOCK,), tl.float32), tl.zeros((_BLOCK,), tl.float32)
    for first in range(0, AREA, _BLOCK):
        at, squares = first + tl.arange(0, _BLOCK), tl.full((_BLOCK,), 1e-6, tl.float32)
        for channel in tl.static_range(3):
            source = (3 * image + channel) * AREA + at
            step = tl.load(colors + source, at < AREA, 0.0) - tl.load(
                table + source, at < AREA, 0.0
            )
            squares += step * step
        distances = tl.sqrt(squares)
        tl.store(out + image * AREA + at, distances, at < AREA)
        weights = tl.minimum(tl.maximum(distances - _THING, 0.0), 1.0)
        total += weights * distances
        count += weights
    usual = tl.maximum(tl.sum(total) / (tl.sum(count) + 1), 2 * _THING)
    tl.debug_barrier()
    for first in range(0, AREA, _BLOCK):
        at = first + tl.arange(0, _BLOCK)
        distances = tl.load(out + image * AREA + at, at < AREA)
        tl.store(out + image * AREA + at, tl.minimum(distances / usual, 1.0), at < AREA)


@triton.jit
def _count_around(
    plane: tl.tensor, y: tl.tensor, x: tl.tensor, WINDOW: tl.constexpr, SIDE: tl.constexpr
) -> tl.tuple:
    """Of the square that starts at (y, x): the pixels above a half, and those in the plane."""
    above, present = tl.zeros_like(y), tl.zeros_like(y)
    for step in range(WINDOW * WINDOW):
        row, column = y + step // WINDOW, x + step % WINDOW
        inside = (row >= 0) & (row < SIDE) & (column >= 0) & (column < SIDE)
        above += (tl.load(plane + row * SIDE + column, inside, 0.0) > 0.5).to(tl.int32)
        present += inside.to(tl.int32)
    return above, present


@triton.jit
def _lie_apart(
    things: tl.tensor,
    candidates: tl.tensor,
    scratch: tl.tensor,
    out: tl.tensor,
    border: tl.tensor,
    SIDE: tl.constexpr,
    COUNT: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    AREA: tl.constexpr = SIDE * SIDE
    image = tl.program_id(0).to(tl.int64)
    things, cores, solid = (
        things + image * AREA,
        scratch + 2 * image * AREA,
        scratch + (2 * image + 1) * AREA,
    )
    values, real = _border(things, border, COUNT, SIZE)
    on_border = tl.sum((real & (values > 0.5)).to(tl.int32))
    verdict = (tl.load(candidates + image) != 0) & (on_border < _MOST_ON_BORDER * COUNT)
    if verdict:
        found, covered, euler = 0, 0, 0
        for first in range(0, AREA, _BLOCK):
            at = first + tl.arange(0, _BLOCK)
            above, present = _count_around(things, at // SIDE - 2, at % SIDE - 2, 5, SIDE)
            tl.store(cores + at, (above == present).to(tl.float32), at < AREA)
            found += tl.sum((tl.load(things + at, at < AREA, 0.0) > 0.5).to(tl.int32))
        tl.debug_barrier()
        for first in range(0, AREA, _BLOCK):
            at = first + tl.arange(0, _BLOCK)
            above, _ = _count_around(cores, at // SIDE - 2, at % SIDE - 2, 5, SIDE)
            tl.store(solid + at, (above > 0).to(tl.float32), at < AREA)
            covered += tl.sum(((above > 0) & (at < AREA)).to(tl.int32))
        tl.debug_barrier()
        for first in range(0, (SIDE + 1) * (SIDE + 1), _BLOCK):
            at = first + tl.arange(0, _BLOCK)
            above, _ = _count_around(solid, at // (SIDE + 1) - 1, at % (SIDE + 1) - 1, 2, SIDE)
            euler += tl.sum((above == 1).to(tl.int32) - (above == 3).to(tl.int32))
        verdict = (euler >= 4 * _LEAST_THINGS) & (covered > found * _SOLID)
    tl.store(out + image, verdict)


def _layout(planes: Tensor) -> tuple[Tensor, int, int, int]:
    border = limits.border(planes.shape[3], planes.device)
    return border, planes.shape[3], len(border), triton.next_power_of_2(len(border))


def border_median(planes: Tensor) -> Tensor:
    out = planes.new_empty(*planes.shape[:2], 1, 1)
    _border_median[(out.numel(),)](planes.contiguous(), out, *_layout(planes), num_warps=1)
    return out


def has_plain_border(lab: Tensor) -> Tensor:
    out = lab.new_empty(len(lab), dtype=torch.bool)
    _has_plain_border[(len(lab),)](lab.contiguous(), out, *_layout(lab), num_warps=1)
    return out


def is_cluttered(lab: Tensor, smooth: Tensor) -> Tensor:
    out, inputs = lab.new_empty(len(lab), dtype=torch.bool), (lab.contiguous(), smooth.contiguous())
    _is_cluttered[(len(lab),)](*inputs, out, *_layout(lab), num_warps=8)
    return out


def contrasts(colors: Tensor, table: Tensor) -> Tensor:
    out, inputs = colors.new_empty(colors[:, :1].shape), (colors.contiguous(), table.contiguous())
    _contrasts[(len(out),)](*inputs, out, out[0].numel(), num_warps=8)
    return out


def lie_apart(things: Tensor, candidates: Tensor) -> Tensor:
    out, scratch = candidates.new_empty(len(things)), things.new_empty(2, *things.shape)
    inputs = things.contiguous(), candidates.contiguous()
    _lie_apart[(len(things),)](*inputs, scratch, out, *_layout(things), num_warps=8)
    return out


def _tables(device: str) -> Tensor:
    """(2, 3, 48, 48): sixteen squares on a plain ground, and noise."""
    planes = 9 * noise(device, 2, 3, 48, 48)
    is_inside = (torch.arange(48, device=device) % 12 - 5).abs() <= 2
    planes[0] = is_inside[:, None] & is_inside
    return planes


TRIALS = {
    border_median: lambda device: (noise(device, 2, 1, 16, 16),),
    has_plain_border: lambda device: (_tables(device),),
    is_cluttered: lambda device: (_tables(device), 0.2 * _tables(device)),
    contrasts: lambda device: (30 * noise(device, 2, 3, 8, 8), noise(device, 2, 3, 8, 8)),
    lie_apart: lambda device: (_tables(device)[:, :1], torch.arange(2, device=device) == 0),
}
