"""The weighted combination of sub-bands.

A plane's sums are taken in `PARTS` parts, which each later program adds up for itself.
"""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_BLOCK = 1024


@triton.jit
def _measure(
    scores: tl.tensor, levels: tl.tensor, pixels: int, PARTS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    plane, part = (tl.program_id(0) // PARTS).to(tl.int64), tl.program_id(0) % PARTS
    lows = tl.full((BLOCK,), float("inf"), tl.float32)
    highs, sums = -lows, tl.zeros((BLOCK,), tl.float32)
    for first in range(part * BLOCK, pixels, PARTS * BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(scores + plane * pixels + at, at < pixels, 0.0)
        lows = tl.where(at < pixels, tl.minimum(lows, values), lows)
        highs = tl.where(at < pixels, tl.maximum(highs, values), highs)
        sums += values
    levels += plane * 3 * PARTS + part
    tl.store(levels, tl.min(lows))
    tl.store(levels + PARTS, tl.sum(sums) / pixels)
    tl.store(levels + 2 * PARTS, tl.max(highs))


@triton.jit
def _levels(
    levels: tl.tensor, plane: tl.tensor, weight: tl.tensor, least: tl.tensor, PARTS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """A plane's least, mean and greatest value, and its gain."""
    parts = levels + plane * 3 * PARTS + tl.arange(0, PARTS)
    low, high = tl.min(tl.load(parts)), tl.max(tl.load(parts + 2 * PARTS))
    extent = tl.maximum(high - low, least)
    return low, tl.sum(tl.load(parts + PARTS)), high, tl.load(weight) / (extent * extent)


@triton.jit(do_not_specialize=["channels", "period"])
def _excess_sum(
    scores: tl.tensor,
    levels: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    channels: int,
    period: int,
    pixels: int,
    least: float,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    blocks = tl.cdiv(pixels, BLOCK)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for channel in range(channels):
        plane = image * channels + channel
        low, mean, _, gain = _levels(levels, plane, weights + channel % period, least, PARTS)
        values = tl.load(scores + plane * pixels + at, at < pixels, 0.0)
        total += gain * (values - low) * tl.maximum(values - mean, 0.0)
    tl.store(out + image * pixels + at, total, at < pixels)


@triton.jit(do_not_specialize=["channels", "period"])
def _excess_sum_backward(
    grad: tl.tensor,
    sums: tl.tensor,
    scores: tl.tensor,
    levels: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    channels: int,
    period: int,
    pixels: int,
    least: float,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
    WRITING: tl.constexpr,
) -> None:
    """Runs twice: to sum what reaches each plane's levels, then to write the gradients."""
    plane, part = (tl.program_id(0) // PARTS).to(tl.int64), tl.program_id(0) % PARTS
    low, mean, high, gain = _levels(levels, plane, weights + plane % period, least, PARTS)
    sums += plane * 5 * PARTS
    totals = ()
    for k in tl.static_range(5):
        if WRITING:
            totals += (tl.sum(tl.load(sums + k * PARTS + tl.arange(0, PARTS))),)
        else:
            totals += (tl.zeros((BLOCK,), tl.float32),)
    for first in range(part * BLOCK, pixels, PARTS * BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(scores + plane * pixels + at, at < pixels, 0.0)
        given = tl.load(grad + plane // channels * pixels + at, at < pixels, 0.0)
        pull, lift, excess = tl.where(values > mean, gain * given, 0.0), values - low, values - mean
        is_low, is_high = (values == low) & (at < pixels), (values == high) & (at < pixels)
        if WRITING:
            to_range = -2 * totals[2] / tl.maximum(high - low, least)
            to_range = tl.where(high - low >= least, to_range, 0.0)
            slopes = pull * (lift + excess) + totals[1] / pixels
            slopes += tl.where(is_low, (totals[0] - to_range) / totals[3], 0.0)
            slopes += tl.where(is_high, to_range / totals[4], 0.0)
            tl.store(out + plane * pixels + at, slopes, at < pixels)
        else:
            totals = (
                totals[0] - pull * excess,
                totals[1] - pull * lift,
                totals[2] + pull * lift * excess,
                totals[3] + is_low.to(tl.float32),
                totals[4] + is_high.to(tl.float32),
            )
    if not WRITING:
        for k in tl.static_range(5):
            tl.store(sums + k * PARTS + part, tl.sum(totals[k]))


def _measured(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The scores, contiguous; and the (B, C, 3, PARTS) least, mean and greatest of their parts."""
    scores, pixels = scores.contiguous(), scores.shape[2:].numel()
    parts = 32 if pixels > 8 * _BLOCK else 2
    levels = scores.new_empty(*scores.shape[:2], 3, parts)
    _measure[(levels.numel() // 3,)](scores, levels, pixels, parts, _BLOCK)
    return scores, levels


def excess_sum(scores: Tensor, weights: Tensor, least_range: float) -> Tensor:
    (batch, channels, height, width), (scores, levels) = scores.shape, _measured(scores)
    out = scores.new_empty(batch, 1, height, width)
    settings = channels, len(weights), height * width, least_range, levels.shape[3], _BLOCK
    grid = (batch * triton.cdiv(height * width, _BLOCK),)
    _excess_sum[grid](scores, levels, weights.contiguous(), out, *settings)
    return out


def excess_sum_backward(
    grad: Tensor, scores: Tensor, weights: Tensor, least_range: float
) -> list[Tensor]:
    (batch, channels, height, width), (scores, levels) = scores.shape, _measured(scores)
    parts = levels.shape[3]
    sums, out = scores.new_empty(batch, channels, 5, parts), scores.new_empty(scores.shape)
    tensors = grad.contiguous(), sums, scores, levels, weights.contiguous(), out
    settings = channels, len(weights), height * width, least_range, parts, _BLOCK
    for writing in False, True:
        _excess_sum_backward[(batch * channels * parts,)](*tensors, *settings, writing)
    return [out]


def _trial(device: str) -> tuple[Tensor, Tensor, float]:
    return noise(device, 2, 6, 32, 41), noise(device, 3), 0.01


TRIALS = {
    excess_sum: _trial,
    excess_sum_backward: lambda device: (noise(device, 2, 1, 32, 41), *_trial(device)),
}
