"""The weighted F-measure, a pixel to a thread."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels import scoring
from torchsal.kernels.cuda.trials import noise

_BLOCK = 512
_EPS, _HALVING = tl.constexpr(scoring.EPS), tl.constexpr(scoring.HALVING)
_SIGMA = tl.constexpr(scoring.SIGMA)
_RADIUS, _REACH = tl.constexpr(scoring.RADIUS), tl.constexpr(scoring.REACH)
# A candidate is one int32: its squared distance, then 128 + its x, then 128 + its y, a byte each.
# So the least is the nearest, with ties settled as in the definition.
_FAR = tl.constexpr(scoring.REACH**2 << 16)


@triton.jit
def _place(height: int, width: int, BLOCK: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's image, where that begins, and its pixels with their rows and columns."""
    blocks = tl.cdiv(height * width, BLOCK)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    return image, image * height * width, at, at // width, at % width


@triton.jit(do_not_specialize=["height", "width"])
def _down_columns(
    masks: tl.tensor, out: tl.tensor, height: int, width: int, BLOCK: tl.constexpr
) -> None:
    _, start, at, y, _ = _place(height, width, BLOCK)
    best, reach = tl.full((BLOCK,), _FAR, tl.int32), tl.minimum(height - 1, _REACH)
    for step in range(-reach, reach + 1):
        exists = (y < height) & (y + step >= 0) & (y + step < height)
        is_object = tl.load(masks + start + at + step * width, exists, 0) != 0
        best = tl.minimum(best, tl.where(is_object, step * step * 65536 + step + 128, _FAR))
    tl.store(out + start + at, best, y < height)


@triton.jit(do_not_specialize=["height", "width"])
def _along_rows(
    candidates: tl.tensor,
    weights: tl.tensor,
    sources: tl.tensor,
    height: int,
    width: int,
    BLOCK: tl.constexpr,
) -> None:
    _, start, at, y, x = _place(height, width, BLOCK)
    best, reach = tl.full((BLOCK,), _FAR, tl.int32), tl.minimum(width - 1, _REACH)
    for step in range(-reach, reach + 1):
        exists = (y < height) & (x + step >= 0) & (x + step < width)
        candidate = tl.load(candidates + start + at + step, exists, _FAR)
        best = tl.minimum(best, candidate + step * step * 65536 + (step + 128) * 256)
    square = best >> 16
    weight = 2 - tl.exp2(tl.sqrt_rn(square.to(tl.float32)) / -_HALVING)
    nearest = at + ((best & 255) - 128) * width + ((best >> 8) & 255) - 128
    tl.store(weights + start + at, tl.where(square > 0, weight, 0.0), y < height)
    is_near = square <= 2 * _RADIUS * _RADIUS
    tl.store(sources + start + at, tl.where(is_near, nearest, at), y < height)


@triton.jit
def _range(lows: tl.tensor, highs: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    low, high = tl.load(lows).to(tl.float32), tl.load(highs).to(tl.float32)
    return tl.where(high > low, low, 0.0), tl.where(high > low, high, 255.0)


@triton.jit(do_not_specialize=["height", "width"])
def _sum_errors(
    levels: tl.tensor,
    lows: tl.tensor,
    highs: tl.tensor,
    weights: tl.tensor,
    sources: tl.tensor,
    sums: tl.tensor,
    height: int,
    width: int,
    BLOCK: tl.constexpr,
) -> None:
    """Each block's area, and its misses and false positives in levels."""
    image, start, at, y, x = _place(height, width, BLOCK)
    low, high = _range(lows + image, highs + image)
    values = tl.load(levels + start + at, y < height, 0).to(tl.float32)
    weight = tl.load(weights + start + at, y < height, 0.0)
    inside, blurred = (y < height) & (weight == 0), tl.zeros((BLOCK,), tl.float32)
    total = 0.0
    for i in range(-_RADIUS, _RADIUS + 1):
        for j in range(-_RADIUS, _RADIUS + 1):
            tap = tl.exp(tl.cast(i * i + j * j, tl.float32) / (-2 * _SIGMA * _SIGMA))
            exists = inside & (y + i >= 0) & (y + i < height) & (x + j >= 0) & (x + j < width)
            source = tl.load(sources + start + at + i * width + j, exists, 0)
            error = high - tl.load(levels + start + source).to(tl.float32)
            blurred, total = blurred + tl.where(exists, tap * error, 0.0), total + tap
    sums += tl.program_id(0).to(tl.int64) * 3
    tl.store(sums, tl.sum(inside.to(tl.float32)))
    tl.store(sums + 1, tl.sum(tl.where(inside, tl.minimum(blurred / total, high - values), 0.0)))
    tl.store(sums + 2, tl.sum((values - low) * weight))


@triton.jit(do_not_specialize=["blocks"])
def _combine(
    sums: tl.tensor,
    lows: tl.tensor,
    highs: tl.tensor,
    out: tl.tensor,
    blocks: int,
    BLOCK: tl.constexpr,
) -> None:
    image = tl.program_id(0).to(tl.int64)
    areas = tl.zeros((BLOCK,), tl.float64)
    missed, false_positives = areas, areas
    for first in range(0, blocks, BLOCK):
        block = first + tl.arange(0, BLOCK)
        own = sums + (image * blocks + block) * 3
        areas += tl.load(own, block < blocks, 0.0).to(tl.float64)
        missed += tl.load(own + 1, block < blocks, 0.0).to(tl.float64)
        false_positives += tl.load(own + 2, block < blocks, 0.0).to(tl.float64)
    low, high = _range(lows + image, highs + image)
    area, extent = tl.sum(areas), (high - low).to(tl.float64)
    hits = area - tl.sum(missed) / extent
    precision = hits / (hits + tl.sum(false_positives) / extent + _EPS)
    recall = hits / tl.where(area > 0, area, 1)
    tl.store(out + image, 2 * precision * recall / (precision + recall + _EPS))


def surroundings(masks: Tensor) -> tuple[Tensor, Tensor]:
    images, height, width = masks.shape
    candidates, sources = (masks.new_empty(masks.shape, dtype=torch.int32) for _ in range(2))
    weights = masks.new_empty(masks.shape, dtype=torch.float32)
    grid = (images * triton.cdiv(height * width, _BLOCK),)
    _down_columns[grid](masks.contiguous(), candidates, height, width, _BLOCK)
    _along_rows[grid](candidates, weights, sources, height, width, _BLOCK)
    return weights, sources


def weighted_f(levels: Tensor, weights: Tensor, sources: Tensor) -> Tensor:
    images, height, width = levels.shape
    levels, blocks = levels.contiguous(), triton.cdiv(height * width, _BLOCK)
    lows, highs = levels.view(images, -1).aminmax(dim=1)
    sums, out = weights.new_empty(images, blocks, 3), weights.new_empty(images, dtype=torch.float64)
    truth = weights.contiguous(), sources.contiguous()
    _sum_errors[(images * blocks,)](levels, lows, highs, *truth, sums, height, width, _BLOCK)
    _combine[(images,)](sums, lows, highs, out, blocks, _BLOCK)
    return out


def _trial(device: str) -> tuple[Tensor, ...]:
    levels, weights = noise(device, 2, 1, 9, 14)
    own = torch.arange(9 * 14, dtype=torch.int32, device=device).view(1, 9, 14)
    return (200 * levels).byte(), weights * (weights > 0.5), own.where(weights <= 0.5, own.flip(1))


TRIALS = {surroundings: lambda device: (noise(device, 1, 9, 14) > 0.95,), weighted_f: _trial}
