"""Colour conversions in one pass."""

from collections.abc import Callable

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.elementary import inverse_root
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.memory import new_floats

Matrix = tuple[tuple[float, ...], ...]


@inline
def _mix(weights: ndarray, row: int, red: float32, green: float32, blue: float32) -> float32:
    return weights[row, 0] * red + weights[row, 1] * green + weights[row, 2] * blue


@jit
def _mix_channels(start: int, stop: int, images: ndarray, matrix: ndarray, out: ndarray) -> None:
    for image in range(len(images)):
        for channel in range(len(matrix)):
            for at in range(np.uint64(start), np.uint64(stop)):
                red, green, blue = images[image, 0, at], images[image, 1, at], images[image, 2, at]
                out[image, channel, at] = _mix(matrix, channel, red, green, blue)


@inline
def _linear(value: float32) -> float32:
    base = (value + float32(0.055)) * float32(1 / 1.055)
    root = base * inverse_root(base, 5)  # base^0.8
    return root * root * root if value > float32(0.04045) else value * float32(1 / 12.92)


@inline
def _compress(value: float32) -> float32:
    root = inverse_root(value, 3)
    straight = float32(7.787) * value + float32(16 / 116)
    return value * root * root if value > float32(0.008856) else straight


@jit
def _lab(start: int, stop: int, images: ndarray, to_xyz: ndarray, out: ndarray) -> None:
    # Three short loops over a tile keep more work in flight than one long chain a pixel.
    tile = np.empty((3, 1024), float32)
    for image in range(len(images)):
        for first in range(start, stop, 1024):
            last = min(first + 1024, stop)
            for channel in range(3):
                values = images[image, channel, first:last]
                for at in range(last - first):
                    tile[channel, at] = _linear(values[at])
            x, y, z = (
                out[image, 1, first:last],
                out[image, 0, first:last],
                out[image, 2, first:last],
            )
            for channel, values in enumerate((x, y, z)):
                for at in range(last - first):
                    values[at] = _compress(
                        _mix(to_xyz, channel, tile[0, at], tile[1, at], tile[2, at])
                    )
            for at in range(last - first):
                x[at], z[at] = float32(500) * (x[at] - y[at]), float32(200) * (y[at] - z[at])
                y[at] = float32(116) * y[at] - float32(16)


@inline
def _compress_slope(value: float32) -> float32:
    root = inverse_root(value, 3)
    return root * root * float32(1 / 3) if value > float32(0.008856) else float32(7.787)


@jit
def _lab_backward(
    start: int, stop: int, grad: ndarray, images: ndarray, to_xyz: ndarray, out: ndarray
) -> None:
    linear, slopes = np.empty((3, 1024), float32), np.empty((3, 1024), float32)
    to_compressed = np.array([[0, 500, 0], [116, -500, 200], [0, 0, -200]], float32)
    for image in range(len(images)):
        for first in range(start, stop, 1024):
            part = slice(first, min(first + 1024, stop))
            light, a, b = grad[image, 0, part], grad[image, 1, part], grad[image, 2, part]
            for k in range(3):
                values = images[image, k, part]
                for at in range(len(values)):
                    linear[k, at] = _linear(values[at])
            for k in range(3):
                for at in range(len(light)):
                    value = _mix(to_xyz, k, linear[0, at], linear[1, at], linear[2, at])
                    pull = _mix(to_compressed, k, light[at], a[at], b[at])
                    slopes[k, at] = pull * _compress_slope(value)
            for k in range(3):
                values, results = images[image, k, part], out[image, k, part]
                for at in range(len(values)):
                    curved = float32(2.4) * linear[k, at] / (values[at] + float32(0.055))
                    slope = curved if values[at] > float32(0.04045) else float32(1 / 12.92)
                    pull = _mix(to_xyz.T, k, slopes[0, at], slopes[1, at], slopes[2, at])
                    results[at] = slope * pull


def _convert(kernel: Callable[..., None], matrix: Matrix, *inputs: Tensor) -> Tensor:
    *batch, channels, height, width = inputs[0].shape
    if channels != 3:
        return NotImplemented
    out = new_floats(*batch, len(matrix), height, width)
    *flat, flat_out = (array(x).reshape(-1, x.shape[-3], height * width) for x in (*inputs, out))
    parallel(kernel, height * width, *flat, np.array(matrix, float32), flat_out)
    return out


def mix_channels(images: Tensor, matrix: Matrix) -> Tensor:
    return _convert(_mix_channels, matrix, images)


def lab(images: Tensor, to_xyz: Matrix) -> Tensor:
    return _convert(_lab, to_xyz, images)


def lab_backward(grad: Tensor, images: Tensor, to_xyz: Matrix) -> list[Tensor]:
    return [_convert(_lab_backward, to_xyz, grad, images)]
