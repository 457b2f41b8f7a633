"""Resampling and its transpose. The weights are computed in place, so no table is sent."""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.filter import Axis, resampling_axes

_BLOCK = 128
_MOST_TAPS = 100  # of one pass over both sides; with more, two passes read less


@triton.jit
def _weight(old: tl.tensor, new: tl.tensor, axis: tl.tuple, CUBIC: tl.constexpr) -> tl.tensor:
    """Of an old pixel in a new one, before the weights are scaled to a sum of 1."""
    size, new_size, step, _, _ = axis
    x = tl.abs(old + 0.5 - tl.minimum((new + 0.5) * step, size)) / tl.maximum(step, 1.0)
    if CUBIC:
        beyond = tl.maximum(2 - x, 0.0)
        weight = tl.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * beyond * beyond)
    else:
        weight = tl.maximum(1 - x, 0.0)
    return tl.where((old >= 0) & (old < size) & (new >= 0) & (new < new_size), weight, 0.0)


@triton.jit
def _first(at: tl.tensor, axis: tl.tuple, TRANSPOSED: tl.constexpr) -> tl.tensor:
    """The first pixel on the other side of the resampling that `at` is linked to."""
    size, _, step, reach, _ = axis
    place = (at + 0.5 - reach) / step if TRANSPOSED else tl.minimum((at + 0.5) * step, size) - reach
    return tl.floor(place + 0.5).to(tl.int32)


@triton.jit
def _total(new: tl.tensor, axis: tl.tuple, CUBIC: tl.constexpr) -> tl.tensor:
    first, total = _first(new, axis, False), tl.zeros(new.shape, tl.float32)
    for k in range(axis[4]):
        total += _weight(first + k, new, axis, CUBIC)
    return tl.where(total > 0, total, 1.0)


@triton.jit(do_not_specialize=range(2, 14))
def _resample(
    planes: tl.tensor,
    out: tl.tensor,
    rows: int,
    height: int,
    y_step: float,
    y_reach: float,
    y_taps: int,
    y_links: int,
    columns: int,
    width: int,
    x_step: float,
    x_reach: float,
    x_taps: int,
    x_links: int,
    CUBIC: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """From planes of `rows` and `columns` to `height` and `width`, or `TRANSPOSED` back."""
    down = rows, height, y_step, y_reach, y_taps
    across = columns, width, x_step, x_reach, x_taps
    if TRANSPOSED:
        rows, columns, height, width = height, width, rows, columns
    blocks = tl.cdiv(height * width, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    inside, y, x = at < height * width, at // width, at % width
    top, left = _first(y, down, TRANSPOSED), _first(x, across, TRANSPOSED)
    planes += plane * rows * columns
    total = tl.zeros((BLOCK,), tl.float32)
    for j in range(x_links):
        column, line = left + j, tl.zeros((BLOCK,), tl.float32)
        for i in range(y_links):
            row = top + i
            if TRANSPOSED:
                weight = _weight(y, row, down, CUBIC) / _total(row, down, CUBIC)
            else:
                weight = _weight(row, y, down, CUBIC)
            real = inside & (weight != 0) & (column >= 0) & (column < columns)
            line += weight * tl.load(planes + (row * columns + column), real, 0).to(tl.float32)
        if TRANSPOSED:
            total += line * _weight(x, column, across, CUBIC) / _total(column, across, CUBIC)
        else:
            total += line * _weight(column, x, across, CUBIC)
    if not TRANSPOSED:
        total /= _total(y, down, CUBIC) * _total(x, across, CUBIC)
    tl.store(out + plane * height * width + at, total, inside)


def _links(axis: Axis, transposed: bool) -> int:
    """How many pixels on the other side one pixel can be linked to."""
    if axis.size == axis.new_size and axis.step == 1 and axis.mode == "bilinear":
        return 1
    if not transposed:
        return math.ceil(2 * axis.reach)
    # New pixels beyond the last patch all take the edge's weights.
    return math.ceil(2 * axis.reach / axis.step + max(axis.new_size - axis.size / axis.step, 0))


def _launch(planes: Tensor, down: Axis, across: Axis, transposed: bool) -> Tensor:
    size = [axis.size if transposed else axis.new_size for axis in (down, across)]
    out = planes.new_empty(*planes.shape[:2], *size, dtype=torch.float32)
    numbers = [
        number
        for x in (down, across)
        for number in (
            *x[:2],
            float(x.step),
            float(x.reach),
            _links(x, False),
            _links(x, transposed),
        )
    ]
    grid = (planes.shape[:2].numel() * triton.cdiv(math.prod(size), _BLOCK),)
    _resample[grid](planes.contiguous(), out, *numbers, down.mode == "bicubic", transposed, _BLOCK)
    return out


def _in_passes(planes: Tensor, axes: list[Axis], transposed: bool) -> Tensor:
    down, across = axes
    if _links(down, transposed) * _links(across, transposed) <= _MOST_TAPS:
        return _launch(planes, down, across, transposed)

    def unchanged(size: int) -> Axis:
        return Axis(size, size, 1, down.mode)

    planes = _launch(planes, down, unchanged(planes.shape[3]), transposed)
    return _launch(planes, unchanged(planes.shape[2]), across, transposed)


def resample(planes: Tensor, *settings: Any) -> Tensor:
    return _in_passes(planes, resampling_axes(planes, *settings), transposed=False)


def resample_backward(grad: Tensor, planes: Tensor, *settings: Any) -> list[Tensor]:
    return [_in_passes(grad, resampling_axes(planes, *settings), transposed=True)]


def _trial(device: str) -> tuple[Any, ...]:
    return noise(device, 2, 3, 23, 17), (9, 30), "bilinear", None


TRIALS = {
    resample: _trial,
    resample_backward: lambda device: (noise(device, 2, 3, 9, 30), *_trial(device)),
}
