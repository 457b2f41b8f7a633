"""Colour conversions in one pass."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

Matrix = tuple[tuple[float, ...], ...]
_BLOCK = 1024


@triton.jit
def _linear(value: tl.tensor) -> tl.tensor:
    curved = tl.exp2(2.4 * tl.log2((tl.maximum(value, 0.04045) + 0.055) * (1 / 1.055)))
    return tl.where(value > 0.04045, curved, value * (1 / 12.92))


@triton.jit
def _compress(value: tl.tensor) -> tl.tensor:
    root = tl.exp2(tl.log2(tl.maximum(value, 0.008856)) * (1 / 3))
    return tl.where(value > 0.008856, root, 7.787 * value + 16 / 116)


@triton.jit
def _compress_slope(value: tl.tensor) -> tl.tensor:
    return tl.where(value > 0.008856, _compress(value) / (3 * tl.maximum(value, 0.008856)), 7.787)


@triton.jit
def _load(planes: tl.tensor, pixels: tl.tensor, inside: tl.tensor) -> tl.tuple:
    first, second = tl.load(planes, inside, 0.0), tl.load(planes + pixels, inside, 0.0)
    return first, second, tl.load(planes + 2 * pixels, inside, 0.0)


@triton.jit
def _convert(
    images: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    pixels: int,
    MATRIX: tl.constexpr,
    ROWS: tl.constexpr,
    LAB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Mixed channels, or Lab; or given Lab's `grad`, that of the images."""
    blocks = tl.cdiv(pixels, BLOCK)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    inside = at < pixels
    colors = _load(images + image * 3 * pixels + at, pixels, inside)
    red, green, blue = colors
    if LAB:
        red, green, blue = _linear(red), _linear(green), _linear(blue)
    mixed = ()
    for row in tl.static_range(ROWS):
        mixed += (red * MATRIX[3 * row] + green * MATRIX[3 * row + 1] + blue * MATRIX[3 * row + 2],)
    if grad is not None:
        light, a, b = _load(grad + image * 3 * pixels + at, pixels, inside)
        x, z = 500 * a * _compress_slope(mixed[0]), -200 * b * _compress_slope(mixed[2])
        y = (116 * light - 500 * a + 200 * b) * _compress_slope(mixed[1])
        mixed = ()
        for k in tl.static_range(3):
            curved = 2.4 * _linear(colors[k]) / (tl.maximum(colors[k], 0.04045) + 0.055)
            slope = tl.where(colors[k] > 0.04045, curved, 1 / 12.92)
            mixed += (slope * (x * MATRIX[k] + y * MATRIX[3 + k] + z * MATRIX[6 + k]),)
    elif LAB:
        x, y, z = _compress(mixed[0]), _compress(mixed[1]), _compress(mixed[2])
        mixed = (116 * y - 16, 500 * (x - y), 200 * (y - z))
    for row in tl.static_range(ROWS):
        tl.store(out + (image * ROWS + row) * pixels + at, mixed[row], inside)


def _launch(images: Tensor, grad: Tensor | None, matrix: Matrix, to_lab: bool) -> Tensor:
    if images.shape[-3] != 3:
        return NotImplemented
    out = images.new_empty(*images.shape[:-3], len(matrix), *images.shape[-2:])
    pixels = images.shape[-2] * images.shape[-1]
    grid = (images.shape[:-3].numel() * triton.cdiv(pixels, _BLOCK),)
    settings = sum(matrix, ()), len(matrix), to_lab, _BLOCK
    _convert[grid](images.contiguous(), grad, out, pixels, *settings)
    return out


def mix_channels(images: Tensor, matrix: Matrix) -> Tensor:
    return _launch(images, None, matrix, to_lab=False)


def lab(images: Tensor, to_xyz: Matrix) -> Tensor:
    return _launch(images, None, to_xyz, to_lab=True)


def lab_backward(grad: Tensor, images: Tensor, to_xyz: Matrix) -> list[Tensor]:
    return [_launch(images, grad.contiguous(), to_xyz, to_lab=True)]


def _trial(device: str) -> tuple[Tensor, Matrix]:
    return noise(device, 2, 3, 32, 41), ((0.4, 0.4, 0.2), (0.2, 0.7, 0.1), (0.0, 0.1, 0.9))


TRIALS = {
    mix_channels: _trial,
    lab: _trial,
    lab_backward: lambda device: (noise(device, 2, 3, 32, 41) / 100, *_trial(device)),
}
