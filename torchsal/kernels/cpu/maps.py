"""The range of each plane, and what is done with it."""

import numpy as np
import torch
from numpy import float32, int32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.memory import new_floats

_BLOCK = 2**15  # pixels a job, so that threads can share one large plane


@inline
def _in_order(bits: int32) -> int32:
    """Between a float's bits and an integer that sorts as it does, either way."""
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inline
def _range(values: ndarray) -> tuple[float32, float32]:
    # A minimum of floats is vectorised only if NaN is ruled out.
    low, high = int32(2**31 - 1), int32(-(2**31))
    for at in range(len(values)):
        key = _in_order(float32(values[at]).view(int32))
        low, high = min(low, key), max(high, key)
    return int32(_in_order(low)).view(float32), int32(_in_order(high)).view(float32)


@jit
def _block_ranges(start: int, stop: int, planes: ndarray, out: ndarray) -> None:
    for job in range(start, stop):
        plane, block = divmod(job, out.shape[1] // 2)
        low, high = _range(planes[plane, block * _BLOCK : (block + 1) * _BLOCK])
        out[plane, 2 * block], out[plane, 2 * block + 1] = low, high


@jit
def _stretch(start: int, stop: int, ranges: ndarray, planes: ndarray, out: ndarray | None) -> None:
    for job in range(start, stop):
        plane, block = divmod(job, ranges.shape[1] // 2)
        low, high = _range(ranges[plane])
        gain = float32(min(1 / (high - low), 1e38) if high != low else 0)
        top, part = (
            high if high > low else float32(np.nan),
            slice(block * _BLOCK, (block + 1) * _BLOCK),
        )
        values = planes[plane, part]
        results = values if out is None else out[plane, part]
        for at in range(len(values)):
            value = (values[at] - low) * gain
            results[at] = float32(1) if (values[at] >= top) | (value > float32(1)) else value


@jit
def _stretch_backward(start: int, stop: int, grad: ndarray, planes: ndarray, out: ndarray) -> None:
    """What moves an extreme is shared among the pixels that tie for it."""
    for plane in range(start, stop):
        pulls, values, results = grad[plane], planes[plane], out[plane]
        low, high = _range(values)
        gain = float32(1 / (high - low) if high > low else 1)
        total = weighted = lows = highs = float32(0)
        for at in range(len(values)):
            total += pulls[at]
            weighted += pulls[at] * (values[at] - low)
            lows += float32(values[at] == low)
            highs += float32(values[at] == high)
        to_low, to_high = (weighted * gain - total) / lows, -weighted * gain / highs
        for at in range(len(values)):
            shares = float32(values[at] == low) * to_low + float32(values[at] == high) * to_high
            results[at] = (pulls[at] + shares) * gain


@jit
def _is_flat(images: ndarray, span: float, out: ndarray) -> None:
    """A picture is usually settled by its first few pixels."""
    for image in range(len(images)):
        out[image] = True
        for values in images[image]:
            low = high = values[0]
            for value in values:
                low, high = min(low, value), max(high, value)
                if high - low > span:
                    out[image] = False
                    break


@jit
def _to_unit_range(start: int, stop: int, values: ndarray, out: ndarray) -> None:
    values, out = values[start:stop], out[start:stop]
    for at in range(len(values)):
        # Rounded from float64, as a product in float32 would differ from torch's quotient.
        value = float32(values[at] / 255) if values.itemsize == 1 else values[at]
        out[at] = min(value, float32(1)) if value > float32(0) else float32(0)


@jit
def _within_range(start: int, stop: int, grad: ndarray, values: ndarray, out: ndarray) -> None:
    grad, values, out = grad[start:stop], values[start:stop], out[start:stop]
    for at in range(len(values)):
        out[at] = grad[at] if (values[at] >= 0) & (values[at] <= 1) else float32(0)


def _rows(planes: Tensor) -> ndarray:
    return array(planes).reshape(-1, planes.shape[-2] * planes.shape[-1])


def _ranges(rows: ndarray) -> ndarray:
    """(planes, 2·blocks): each block's least and greatest value."""
    ranges = np.empty((len(rows), 2 * -(-rows.shape[1] // _BLOCK)), float32)
    parallel(_block_ranges, ranges.size // 2, rows, ranges)
    return ranges


def extremes(planes: Tensor) -> Tensor:
    if not planes.is_floating_point():
        return NotImplemented
    ranges = _ranges(_rows(planes))
    if ranges.shape[1] > 2:
        ranges = np.stack([ranges.min(1), ranges.max(1)], 1)
    return torch.from_numpy(ranges.reshape(*planes.shape[:-2], 1, 2))


def is_flat(images: Tensor, span: float) -> Tensor:
    out = np.empty(len(images), bool)
    _is_flat(array(images).reshape(*images.shape[:2], -1), span, out)
    return torch.from_numpy(out.reshape(-1, 1, 1, 1))


def stretched(maps: Tensor, reuse: bool) -> Tensor:
    if not maps.is_floating_point():
        return NotImplemented
    out = maps if reuse and maps.is_contiguous() else new_floats(*maps.shape)
    ranges = _ranges(rows := _rows(maps))
    parallel(_stretch, ranges.size // 2, ranges, rows, None if out is maps else _rows(out))
    return out


def stretched_backward(grad: Tensor, maps: Tensor, reuse: bool) -> list[Tensor]:
    out = new_floats(*maps.shape)
    parallel(_stretch_backward, maps.shape[:-2].numel(), *map(_rows, (grad, maps, out)))
    return [out]


def to_unit_range(images: Tensor) -> Tensor:
    out = new_floats(*images.shape)
    parallel(_to_unit_range, out.numel(), array(images).reshape(-1), array(out).reshape(-1))
    return out


def to_unit_range_backward(grad: Tensor, images: Tensor) -> list[Tensor]:
    out = new_floats(*images.shape)
    parallel(_within_range, out.numel(), *(array(x).reshape(-1) for x in (grad, images, out)))
    return [out]
