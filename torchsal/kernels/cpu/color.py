"""Colour conversions in one pass."""

from collections.abc import Callable

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.elementary import inverse_root
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.memory import new_floats

Matrix = tuple[tuple[float, ...], ...]
_TILE = 1024


@inline
def _mix(weights: ndarray, row: int, red: float32, green: float32, blue: float32) -> float32:
    return weights[row, 0] * red + weights[row, 1] * green + weights[row, 2] * blue


@inline
def _tile(job: int, pixels: int) -> tuple[int, slice]:
    """A job's image and pixels. Short loops over a tile keep more work in flight than one long."""
    image, tile = divmod(job, -(-pixels // _TILE))
    return image, slice(tile * _TILE, (tile + 1) * _TILE)


@jit
def _mix_channels(start: int, stop: int, images: ndarray, matrix: ndarray, out: ndarray) -> None:
    for job in range(start, stop):
        image, part = _tile(job, images.shape[2])
        red, green, blue = images[image, 0, part], images[image, 1, part], images[image, 2, part]
        for k in range(len(matrix)):
            results = out[image, k, part]
            for at in range(len(results)):
                results[at] = _mix(matrix, k, red[at], green[at], blue[at])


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


@inline
def _linearize(image: ndarray, part: slice, out: ndarray) -> None:
    for k in range(3):
        values = image[k, part]
        for at in range(len(values)):
            out[k, at] = _linear(values[at])


@jit
def _lab(start: int, stop: int, images: ndarray, to_xyz: ndarray, out: ndarray) -> None:
    linear = np.empty((3, _TILE), float32)
    for job in range(start, stop):
        image, part = _tile(job, images.shape[2])
        _linearize(images[image], part, linear)
        x, y, z = out[image, 1, part], out[image, 0, part], out[image, 2, part]
        for k, values in enumerate((x, y, z)):
            for at in range(len(values)):
                values[at] = _compress(_mix(to_xyz, k, linear[0, at], linear[1, at], linear[2, at]))
        for at in range(len(x)):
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
    linear, slopes = np.empty((3, _TILE), float32), np.empty((3, _TILE), float32)
    to_compressed = np.array([[0, 500, 0], [116, -500, 200], [0, 0, -200]], float32)
    for job in range(start, stop):
        image, part = _tile(job, images.shape[2])
        _linearize(images[image], part, linear)
        light, a, b = grad[image, 0, part], grad[image, 1, part], grad[image, 2, part]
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
    parallel(
        kernel,
        len(flat_out) * -(-height * width // _TILE),
        *flat,
        np.array(matrix, float32),
        flat_out,
    )
    return out


def mix_channels(images: Tensor, matrix: Matrix) -> Tensor:
    return _convert(_mix_channels, matrix, images)


def lab(images: Tensor, to_xyz: Matrix) -> Tensor:
    return _convert(_lab, to_xyz, images)


def lab_backward(grad: Tensor, images: Tensor, to_xyz: Matrix) -> list[Tensor]:
    return [_convert(_lab_backward, to_xyz, grad, images)]
