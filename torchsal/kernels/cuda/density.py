"""Gaussian rarity from a few weighted landmarks that stand for all the samples."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.tolerances import KERNEL_NOISE, LANDMARK_ERROR, LARGEST_WINDOW, MOST_LANDMARKS

_MOST_SAMPLES = 4096
_MOST_FACTORIZATIONS = 512  # at once: each has its own scratch memory
_BLOCK, _GRADIENT_BLOCK = 512, 256


@triton.jit
def _unlikeness(
    windows: tl.tuple, sample: tl.tensor, count: tl.tensor, scale: tl.tensor, TAPS: tl.constexpr
) -> tl.tensor:
    """One minus the kernel between `windows`, a tensor for each tap, and one of the samples."""
    distances = tl.zeros_like(windows[0])
    for tap in tl.static_range(TAPS):
        difference = windows[tap] - tl.load(sample + tap * count)
        distances += difference * difference
    x = distances * scale
    # The series keeps the small values that the subtraction would round away.
    series = x * (0.69314718 + x * (-0.24022651 + x * (0.05550411 - x * 0.00961813)))
    return tl.where(x < 0.125, series, 1 - tl.exp2(-x))


@triton.jit(do_not_specialize=["planes", "count"])
def _weigh(
    samples: tl.tensor,
    factor: tl.tensor,
    landmarks: tl.tensor,
    weights: tl.tensor,
    ranks: tl.tensor,
    planes: int,
    count: int,
    scale: float,
    ERROR: tl.constexpr,
    NOISE: tl.constexpr,
    TAPS: tl.constexpr,
    MOST: tl.constexpr,
    COUNT: tl.constexpr,
) -> None:
    """A partial Cholesky factor of the samples' kernel matrix, then the weights of its pivots.

    Each pivot is the sample that explains most of the density that is still unexplained.
    """
    i, slots = tl.arange(0, COUNT), tl.arange(0, MOST)
    real = i < count
    factor += tl.program_id(0).to(tl.int64) * MOST * count
    for plane in range(tl.program_id(0), planes, tl.num_programs(0)):
        first = tl.cast(plane, tl.int64) * count
        own, windows = samples + first * TAPS, ()
        for tap in tl.static_range(TAPS):
            windows += (tl.load(own + tap * count + i, real, 0.0),)
        rarities = tl.zeros((COUNT,), tl.float64)
        for other in tl.range(count, loop_unroll_factor=2):
            rarities += _unlikeness(windows, own + other, count, scale, TAPS)
        rarities /= count
        low, high = tl.min(tl.where(real, rarities, 1.0)), tl.max(tl.where(real, rarities, 0.0))
        noise = NOISE * high + 1e-13
        allowed = ERROR * (high - low) + noise
        errors, variances = tl.where(real, 1 - rarities, 0.0), real.to(tl.float64)
        pivots, targets = tl.zeros((MOST,), tl.int32), tl.zeros((MOST,), tl.float64)
        worst, rank, sound = 1 - low, 0, True
        while (worst > allowed) & (rank < MOST) & sound:
            pivot = tl.argmax(errors * errors / (tl.abs(variances) + noise), 0)
            column = 1 - _unlikeness(windows, own + pivot, count, scale, TAPS).to(tl.float64)
            for earlier in tl.range(rank, loop_unroll_factor=4):
                known = factor + earlier * count
                column -= tl.load(known + pivot) * tl.load(known + i, real, 0.0)
            variance = tl.sum(tl.where(i == pivot, variances, 0.0))
            sound = variance >= 0.1 * noise
            column = tl.where(real, column / tl.sqrt(tl.maximum(variance, 0.1 * noise)), 0.0)
            tl.store(factor + rank * count + i, column, real)
            tl.debug_barrier()
            explained = tl.sum(column) / count
            variances -= column * column
            errors -= column * explained
            worst = tl.max(tl.abs(errors))
            pivots = tl.where(slots == rank, pivot, pivots)
            targets = tl.where(slots == rank, explained, targets)
            rank += 1
        if (worst <= allowed) & sound:
            solution = tl.zeros((MOST,), tl.float64)
            for done in range(rank):
                j = rank - 1 - done
                entries = tl.load(factor + j * count + pivots, slots < rank, 1.0)
                solution = tl.where(
                    slots == j, (targets - tl.sum(entries * solution)) / entries, solution
                )
            tl.store(landmarks + first + slots, pivots, slots < rank)
            tl.store(weights + first + slots, solution, slots < rank)
            tl.store(ranks + plane, rank)
        else:
            tl.store(landmarks + first + i, i, real)
            tl.store(weights + first + i, 1.0 / count, real)
            tl.store(ranks + plane, count)
        tl.debug_barrier()


@triton.jit
def _windows(
    planes: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tuple]:
    """This program's plane and block of pixels, and their windows as a tensor for each tap."""
    pixels, stride = height * width, width + WINDOW - 1
    blocks = tl.cdiv(pixels, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    corners = planes + plane * (height + WINDOW - 1) * stride + (at // width * stride + at % width)
    window = ()
    for tap in tl.static_range(WINDOW * WINDOW):
        window += (tl.load(corners + (tap // WINDOW * stride + tap % WINDOW), at < pixels, 0.0),)
    return plane, at, window


@triton.jit(do_not_specialize=["height", "width", "count"])
def _rarity(
    planes: tl.tensor,
    samples: tl.tensor,
    landmarks: tl.tensor,
    weights: tl.tensor,
    ranks: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    count: int,
    scale: float,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    pixels = height * width
    plane, at, window = _windows(planes, height, width, WINDOW, BLOCK)
    total, rest = tl.zeros((BLOCK,), tl.float32), 1.0
    for j in range(tl.load(ranks + plane)):
        sample = samples + plane * count * WINDOW * WINDOW + tl.load(landmarks + plane * count + j)
        weight = tl.load(weights + plane * count + j)
        total += weight * _unlikeness(window, sample, count, scale, WINDOW * WINDOW)
        rest -= weight
    tl.store(out + plane * pixels + at, total + rest, at < pixels)


@triton.jit(do_not_specialize=["height", "width", "count"])
def _rarity_gradients(
    grad: tl.tensor,
    planes: tl.tensor,
    samples: tl.tensor,
    to_windows: tl.tensor,
    to_samples: tl.tensor,
    height: int,
    width: int,
    count: int,
    scale: float,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each block keeps its own sums for the samples: atomic adds would not be deterministic."""
    TAPS: tl.constexpr = WINDOW * WINDOW
    pixels = height * width
    plane, at, window = _windows(planes, height, width, WINDOW, BLOCK)
    weights = tl.load(grad + plane * pixels + at, at < pixels, 0.0)
    to_samples += tl.program_id(0).to(tl.int64) * count * TAPS
    totals = ()
    for _ in tl.static_range(TAPS):
        totals += (tl.zeros((BLOCK,), tl.float32),)
    for j in range(count):
        sample = samples + plane * count * TAPS + j
        pulls = weights * (1 - _unlikeness(window, sample, count, scale, TAPS))
        updated = ()
        for tap in tl.static_range(TAPS):
            slopes = pulls * (window[tap] - tl.load(sample + tap * count))
            tl.store(to_samples + j * TAPS + tap, -tl.sum(slopes))
            updated += (totals[tap] + slopes,)
        totals = updated
    for tap in tl.static_range(TAPS):
        tl.store(to_windows + (plane * TAPS + tap) * pixels + at, totals[tap], at < pixels)


def rarity(planes: Tensor, samples: Tensor, sigma: float) -> Tensor:
    batch, count, taps = samples.shape
    window = math.isqrt(taps)
    if window > LARGEST_WINDOW or count > _MOST_SAMPLES:
        return NotImplemented
    samples, scale = samples.mT.contiguous(), math.log2(math.e) / sigma**2
    programs = min(batch, _MOST_FACTORIZATIONS)
    factor = planes.new_empty(programs, MOST_LANDMARKS, count, dtype=torch.float64)
    chosen = (
        planes.new_empty(batch, count, dtype=torch.int32),
        planes.new_empty(batch, count),
        planes.new_empty(batch, dtype=torch.int32),
    )
    limits = (
        LANDMARK_ERROR,
        KERNEL_NOISE,
        taps,
        MOST_LANDMARKS,
        max(512, triton.next_power_of_2(count)),
    )
    _weigh[(programs,)](samples, factor, *chosen, batch, count, scale, *limits)
    height, width = planes.shape[1] - window + 1, planes.shape[2] - window + 1
    out = planes.new_empty(batch, height, width)
    _rarity[(batch * triton.cdiv(height * width, _BLOCK),)](
        planes.contiguous(),
        samples,
        *chosen,
        out,
        height,
        width,
        count,
        scale,
        window,
        _BLOCK,
        num_warps=2,
    )
    return out


def rarity_gradients(
    grad: Tensor, planes: Tensor, samples: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    (batch, height, width), (count, taps) = grad.shape, samples.shape[1:]
    window, blocks = math.isqrt(taps), triton.cdiv(height * width, _GRADIENT_BLOCK)
    if window > LARGEST_WINDOW or count > _MOST_SAMPLES:
        return NotImplemented
    inputs = (x.contiguous() for x in (grad * (2 / count / sigma**2), planes, samples.mT))
    to_windows = grad.new_empty(batch, taps, height * width)
    to_samples = grad.new_empty(batch, blocks, count, taps)
    settings = count, math.log2(math.e) / sigma**2, window, _GRADIENT_BLOCK
    _rarity_gradients[(batch * blocks,)](
        *inputs, to_windows, to_samples, height, width, *settings, num_warps=1
    )
    return F.fold(to_windows, planes.shape[1:], window)[:, 0], to_samples.sum(1)


def _trial(device: str) -> tuple[Tensor, Tensor, float]:
    return noise(device, 2, 20, 40), noise(device, 2, 30, 9), 2.0


TRIALS = {
    rarity: _trial,
    rarity_gradients: lambda device: (noise(device, 2, 18, 38), *_trial(device)),
}
