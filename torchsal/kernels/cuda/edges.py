"""Fitting a map to colours, and applying that fit to 8-bit or float images as they are."""

import math
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import Trial, after, noise
from torchsal.kernels.edges import Tone

_BLOCK = tl.constexpr(256)


@triton.jit
def _block(pixels: tl.tensor) -> tl.tuple:
    """This program's image and pixels. The last pixel fills a short block, to be written alike."""
    blocks = tl.cdiv(pixels, _BLOCK)
    at = tl.program_id(0) % blocks * _BLOCK + tl.arange(0, _BLOCK)
    return (tl.program_id(0) // blocks).to(tl.int64), tl.minimum(at, pixels - 1)


@triton.jit
def _load(
    planes: tl.tensor, image: tl.tensor, at: tl.tensor, pixels: tl.tensor, COUNT: tl.constexpr
) -> tl.tuple:
    """Each of an image's `COUNT` planes."""
    values = ()
    for k in tl.static_range(COUNT):
        values += (tl.load(planes + (image * COUNT + k) * pixels + at),)
    return values


@triton.jit
def _store(
    planes: tl.tensor, image: tl.tensor, at: tl.tensor, pixels: tl.tensor, values: tl.tuple
) -> None:
    for k in tl.static_range(len(values)):
        tl.store(planes + (image * len(values) + k) * pixels + at, values[k])


@triton.jit
def _block_moments(
    maps: tl.tensor, images: tl.tensor, out: tl.tensor, pixels: int, width: int
) -> None:
    image, at = _block(pixels)
    four = tl.arange(0, 4)[:, None]
    sources = ((at // width * 2)[None, :] + four // 2) * 2 * width
    sources += (at % width * 2)[None, :] + four % 2
    level = tl.load(maps + image * 4 * pixels + sources)
    r, g, b = _load(images, image, sources, 4 * pixels, 3)
    moments = level, r, g, b, level * r, level * g, level * b, r * r + g * g + b * b
    for k in tl.static_range(8):
        tl.store(out + (image * 8 + k) * pixels + at, 0.25 * tl.sum(moments[k], 0))


@triton.jit
def _block_moments_backward(
    grad: tl.tensor,
    maps: tl.tensor,
    images: tl.tensor,
    to_maps: tl.tensor,
    to_images: tl.tensor,
    pixels: int,
    width: int,
) -> None:
    image, at = _block(pixels)
    by = _load(grad, image, at // width // 2 * (width // 2) + at % width // 2, pixels // 4, 8)
    level, colors = tl.load(maps + image * pixels + at), _load(images, image, at, pixels, 3)
    to_level, to_colors = by[0], ()
    for k in tl.static_range(3):
        to_level += by[4 + k] * colors[k]
        to_colors += (0.25 * (by[1 + k] + by[4 + k] * level + 2 * by[7] * colors[k]),)
    tl.store(to_maps + image * pixels + at, 0.25 * to_level)
    _store(to_images, image, at, pixels, to_colors)


@triton.jit
def _variance(moments: tl.tuple) -> tl.tensor:
    r, g, b = moments[1], moments[2], moments[3]
    return moments[7] - (r * r + g * g + b * b)


@triton.jit
def _regress(means: tl.tensor, ridges: tl.tensor, out: tl.tensor, pixels: int) -> None:
    image, at = _block(pixels)
    moments = _load(means, image, at, pixels, 8)
    gain = 1 / (tl.maximum(_variance(moments), 0.0) + tl.load(ridges + image))
    fit, offset = (), moments[0]
    for k in tl.static_range(3):
        fit += ((moments[4 + k] - moments[0] * moments[1 + k]) * gain,)
        offset -= fit[k] * moments[1 + k]
    fit += (offset,)
    _store(out, image, at, pixels, fit)


@triton.jit
def _regress_backward(
    grad: tl.tensor,
    fit: tl.tensor,
    means: tl.tensor,
    ridges: tl.tensor,
    to_means: tl.tensor,
    to_ridges: tl.tensor,
    pixels: int,
) -> None:
    image, at = _block(pixels)
    by, moments = _load(grad, image, at, pixels, 4), _load(means, image, at, pixels, 8)
    slopes, variance = _load(fit, image, at, pixels, 4), _variance(moments)
    gain = 1 / (tl.maximum(variance, 0.0) + tl.load(ridges + image))
    to_level, to_ridge, to_products = by[3], tl.zeros_like(gain), ()
    for k in tl.static_range(3):
        to_products += ((by[k] - by[3] * moments[1 + k]) * gain,)
        to_level -= to_products[k] * moments[1 + k]
        to_ridge -= to_products[k] * slopes[k]
    to_square, to_moments = tl.where(variance > 0, to_ridge, 0.0), (to_level,)
    for k in tl.static_range(3):
        direct = by[3] * slopes[k] + to_products[k] * moments[0]
        to_moments += (-direct - 2 * to_square * moments[1 + k],)
    to_moments += to_products
    to_moments += (to_square,)
    _store(to_means, image, at, pixels, to_moments)
    tl.store(to_ridges + image * pixels + at, to_ridge)


@triton.jit
def _place(at: tl.tensor, size: tl.tensor, old_size: tl.tensor) -> tl.tensor:
    """Where pixels of the image lie in the fit."""
    return tl.minimum(tl.maximum((at + 0.5) * (old_size / size) - 0.5, 0.0), old_size - 1.0)


@triton.jit
def _enlarged(fit: tl.tensor, image: tl.tensor, at: tl.tensor, sizes: tl.tuple) -> tl.tuple:
    height, width, rows, columns = sizes
    y, x = _place(at // width, height, rows), _place(at % width, width, columns)
    top, left, terms = y.to(tl.int32), x.to(tl.int32), ()
    down, across = tl.where(top < rows - 1, columns, 0), tl.where(left < columns - 1, 1, 0)
    for k in tl.static_range(4):
        corner = fit + (image * 4 + k) * rows * columns + top * columns + left
        upper, lower = tl.load(corner), tl.load(corner + down)
        upper += (x - left) * (tl.load(corner + across) - upper)
        lower += (x - left) * (tl.load(corner + down + across) - lower)
        terms += (upper + (y - top) * (lower - upper),)
    return terms


@triton.jit
def _apply(
    fit: tl.tensor,
    images: tl.tensor,
    out: tl.tensor,
    sizes: tl.tuple,
    CHANNELS: tl.constexpr,
    TONE: tl.constexpr,
) -> None:
    pixels = sizes[0] * sizes[1]
    image, at = _block(pixels)
    terms, colors = _enlarged(fit, image, at, sizes), _load(images, image, at, pixels, CHANNELS)
    scale: tl.constexpr = 1 / 255 if images.dtype.element_ty == tl.uint8 else 1.0
    level = terms[3] - TONE[0]
    for k in tl.static_range(3):
        level += terms[k] * scale * colors[k % CHANNELS].to(tl.float32)
    level = TONE[1] + tl.minimum(level * TONE[2], level * TONE[3])
    tl.store(out + image * pixels + at, tl.minimum(tl.maximum(level, 0.0), 1.0))


@triton.jit
def _by_level(grad: tl.tensor, result: tl.tensor, at: tl.tensor, TONE: tl.constexpr) -> tl.tensor:
    """The gradient by the value that went into the tone curve."""
    toned = tl.load(result + at)
    slope = tl.where(toned < TONE[1], TONE[2], TONE[3])
    return tl.where((toned > 0) & (toned < 1), slope * tl.load(grad + at), 0.0)


@triton.jit
def _apply_to_images(
    grad: tl.tensor,
    result: tl.tensor,
    fit: tl.tensor,
    out: tl.tensor,
    sizes: tl.tuple,
    CHANNELS: tl.constexpr,
    TONE: tl.constexpr,
) -> None:
    pixels = sizes[0] * sizes[1]
    image, at = _block(pixels)
    r, g, b, _ = _enlarged(fit, image, at, sizes)
    by = _by_level(grad, result, image * pixels + at, TONE)
    if CHANNELS == 3:
        _store(out, image, at, pixels, (by * r, by * g, by * b))
    else:
        tl.store(out + image * pixels + at, by * (r + g + b))


@triton.jit
def _apply_to_fit(
    grad: tl.tensor,
    result: tl.tensor,
    images: tl.tensor,
    out: tl.tensor,
    sizes: tl.tuple,
    reach: tl.tuple,
    CHANNELS: tl.constexpr,
    TONE: tl.constexpr,
) -> None:
    """Each value of the fit gathers from the pixels within its `reach`, down and across."""
    height, width, rows, columns = sizes
    image, at = _block(rows * columns)
    row, column = at // columns, at % columns
    top = tl.maximum((row - 0.5) * (height / rows) - 0.5, 0.0).to(tl.int32)
    left = tl.maximum((column - 0.5) * (width / columns) - 0.5, 0.0).to(tl.int32)
    offset = tl.zeros((_BLOCK,), tl.float32)
    r, g, b = offset, offset, offset
    for step in range(reach[0] * reach[1]):
        y, x = top + step // reach[1], left + step % reach[1]
        inside = (y < height) & (x < width)
        down = tl.maximum(1 - tl.abs(_place(y, height, rows) - row), 0.0)
        across = tl.maximum(1 - tl.abs(_place(x, width, columns) - column), 0.0)
        source = tl.where(inside, y * width + x, 0)
        by = _by_level(grad, result, image * height * width + source, TONE)
        by = tl.where(inside, down * across * by, 0.0)
        colors = _load(images, image, source, height * width, CHANNELS)
        r += by * colors[0]
        g += by * colors[1 % CHANNELS]
        b += by * colors[2 % CHANNELS]
        offset += by
    _store(out, image, at, rows * columns, (r, g, b, offset))


def _grid(planes: Tensor) -> tuple[int]:
    """A program for each block of an image's pixels."""
    return (len(planes) * triton.cdiv(_pixels(planes), _BLOCK.value),)


def _pixels(planes: Tensor) -> int:
    return planes.shape[2] * planes.shape[3]


def block_moments(maps: Tensor, images: Tensor) -> Tensor:
    out = maps.new_empty(len(maps), 8, maps.shape[2] // 2, maps.shape[3] // 2)
    inputs = maps.contiguous(), images.contiguous()
    _block_moments[_grid(out)](*inputs, out, _pixels(out), out.shape[3])
    return out


def block_moments_backward(grad: Tensor, maps: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
    inputs = (x.contiguous() for x in (grad, maps, images))
    out = maps.new_empty(maps.shape), images.new_empty(images.shape)
    _block_moments_backward[_grid(maps)](*inputs, *out, _pixels(maps), maps.shape[3])
    return out


def regress(means: Tensor, ridges: Tensor) -> Tensor:
    out = means.new_empty(len(means), 4, *means.shape[2:])
    _regress[_grid(out)](means.contiguous(), ridges.contiguous(), out, _pixels(out))
    return out


def regress_backward(
    grad: Tensor, fit: Tensor, means: Tensor, ridges: Tensor
) -> tuple[Tensor, Tensor]:
    inputs = (x.contiguous() for x in (grad, fit, means, ridges))
    to_means, to_ridges = means.new_empty(means.shape), means.new_empty(means[:, :1].shape)
    _regress_backward[_grid(means)](*inputs, to_means, to_ridges, _pixels(means))
    return to_means, to_ridges.sum((2, 3), keepdim=True)


def apply_to_colors(fit: Tensor, images: Tensor, tone: Tone) -> Tensor:
    out, sizes = fit.new_empty(images[:, :1].shape), (*images.shape[2:], *fit.shape[2:])
    inputs = fit.contiguous(), images.contiguous()
    _apply[_grid(out)](*inputs, out, sizes, images.shape[1], tone.curve)
    return out


def apply_to_colors_backward(
    grad: Tensor, result: Tensor, fit: Tensor, images: Tensor, tone: Tone
) -> tuple[Tensor, Tensor]:
    grad, result, fit, images = (x.contiguous() for x in (grad, result, fit, images))
    to_fit, to_images = fit.new_empty(fit.shape), fit.new_empty(images.shape)
    sizes, layout = (*images.shape[2:], *fit.shape[2:]), (images.shape[1], tone.curve)
    reach = tuple(math.ceil(2 * sizes[axis] / sizes[2 + axis]) + 2 for axis in (0, 1))
    _apply_to_images[_grid(images)](grad, result, fit, to_images, sizes, *layout)
    _apply_to_fit[_grid(fit)](grad, result, images, to_fit, sizes, reach, *layout)
    if not images.is_floating_point():
        to_fit[:, :3] /= 255
    return to_fit, to_images


TRIALS: dict[Callable[..., Any], Trial] = {
    block_moments: lambda device: (noise(device, 2, 1, 4, 6), noise(device, 2, 3, 4, 6)),
    regress: lambda device: (noise(device, 2, 8, 2, 3), 1 + noise(device, 2, 1, 1, 1)),
    apply_to_colors: lambda device: (
        noise(device, 2, 4, 5, 6),
        noise(device, 2, 3, 7, 9),
        Tone(0.8, 1.2, 1.8, 0.9),
    ),
}
TRIALS |= {
    block_moments_backward: lambda device: (
        noise(device, 2, 8, 2, 3),
        *TRIALS[block_moments](device),
    ),
    regress_backward: after(regress, TRIALS[regress]),
    apply_to_colors_backward: after(apply_to_colors, TRIALS[apply_to_colors]),
}
