"""Gaussian rarity from a few landmarks, whose kernels interpolate those of all the samples.

The method is that of the CPU kernels. A rank equal to the count means that every sample serves.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.tolerances import KERNEL_NOISE, LANDMARK_ERROR, LARGEST_WINDOW, MOST_LANDMARKS

_MOST_SAMPLES = 4096
_SAMPLES_AT_ONCE = 2**19  # over all planes: each has a share for every landmark
_BLOCK, _GRADIENT_BLOCK = 512, 256


class Fit(NamedTuple):
    """The landmarks of N planes, among n samples each."""

    samples: Tensor  # (N, taps, n)
    landmarks: Tensor  # (N, n): which samples they are
    ranks: Tensor  # (N,): how many there are
    shares: Tensor  # (N, MOST_LANDMARKS, n): in which they stand for each sample
    targets: Tensor  # (N, taps + 1, n): their shares' mean with each tap, and alone: their weights
    rests: Tensor  # (N,): what the weights' sum lacks of 1


@triton.jit
def _mirrored(at: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.abs(at), 2 * size - 2 - at)


@triton.jit
def _windows(
    plane: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    real: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    WINDOW: tl.constexpr,
) -> tl.tuple:
    """The windows around these pixels, as a tensor for each tap."""
    windows = ()
    for tap in tl.static_range(WINDOW * WINDOW):
        row = _mirrored(y + (tap // WINDOW - WINDOW // 2), height)
        column = _mirrored(x + (tap % WINDOW - WINDOW // 2), width)
        windows += (tl.load(plane + (row * width + column), real, 0.0),)
    return windows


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


@triton.jit(do_not_specialize=["height", "width", "count"])
def _fit(
    planes: tl.tensor,
    positions: tl.tensor,
    samples: tl.tensor,
    landmarks: tl.tensor,
    ranks: tl.tensor,
    shares: tl.tensor,
    targets: tl.tensor,
    rests: tl.tensor,
    height: int,
    width: int,
    count: int,
    scale: float,
    WINDOW: tl.constexpr,
    ERROR: tl.constexpr,
    NOISE: tl.constexpr,
    MOST: tl.constexpr,
    COUNT: tl.constexpr,
    SLOPES: tl.constexpr,
) -> None:
    """A partial Cholesky factor of the samples' kernel matrix, which then becomes the shares."""
    TAPS: tl.constexpr = WINDOW * WINDOW
    plane, i = tl.program_id(0).to(tl.int64), tl.arange(0, COUNT)
    real = i < count
    samples += plane * TAPS * count
    landmarks += plane * count
    shares += plane * MOST * count
    targets += plane * (TAPS + 1) * count
    y, x = tl.load(positions + 2 * i, real, 0), tl.load(positions + 2 * i + 1, real, 0)
    windows = _windows(planes + plane * height * width, y, x, real, height, width, WINDOW)
    for tap in tl.static_range(TAPS):
        tl.store(samples + tap * count + i, windows[tap], real)
    tl.debug_barrier()
    rarities = tl.zeros((COUNT,), tl.float32)
    for other in tl.range(count, loop_unroll_factor=2):
        rarities += _unlikeness(windows, samples + other, count, scale, TAPS)
    rarities /= count
    low, high = tl.min(tl.where(real, rarities, 1.0)), tl.max(tl.where(real, rarities, 0.0))
    noise = NOISE * high + 1e-13
    allowed = ERROR * (high - low) + noise

    # The first pivot is eliminated in terms of unlikeness, or float32 would lose a faint plane.
    pivot = tl.minimum(tl.argmin(tl.where(real, rarities, 2.0), 0), count - 1)
    apart = tl.where(real, _unlikeness(windows, samples + pivot, count, scale, TAPS), 0.0)
    errors = tl.where(real, apart * (1 - low) + (low - rarities), 0.0)
    variances = apart * (2 - apart)
    tl.store(shares + i, 1 - apart, real)
    tl.store(landmarks, pivot)
    worst, rank, sound = tl.max(tl.abs(errors)), 1, True
    while (worst > allowed) & (rank < tl.minimum(count, MOST)) & sound:
        pivot = tl.minimum(tl.argmax(errors * errors / (tl.abs(variances) + noise), 0), count - 1)
        pivot_apart = tl.sum(tl.where(i == pivot, apart, 0.0))
        variance = tl.sum(tl.where(i == pivot, variances, 0.0))
        column = apart * (1 - pivot_apart) + pivot_apart
        column -= _unlikeness(windows, samples + pivot, count, scale, TAPS)
        for earlier in tl.range(1, rank, loop_unroll_factor=4):
            known = shares + earlier * count
            column -= tl.load(known + pivot) * tl.load(known + i, real, 0.0)
        sound = variance >= 0.1 * noise
        inverse = 1 / tl.sqrt(tl.maximum(variance, 0.1 * noise))
        column = tl.where(real, column * inverse, 0.0)
        tl.store(shares + rank * count + i, column, real)
        tl.store(landmarks + rank, pivot)
        tl.debug_barrier()
        variances -= column * column
        errors -= column * (tl.sum(tl.where(i == pivot, errors, 0.0)) * inverse)
        worst = tl.max(tl.abs(errors))
        rank += 1
    tl.debug_barrier()

    if (worst <= allowed) & sound & (rank < count):
        rest = low
        for done in range(rank):
            j = rank - 1 - done
            row, own = shares + j * count, tl.load(landmarks + j)
            share = tl.load(row + i, real, 0.0)
            for later in tl.range(j + 1, rank, loop_unroll_factor=4):
                overlap = tl.load(row + tl.load(landmarks + later))
                share -= overlap * tl.load(shares + later * count + i, real, 0.0)
            share /= tl.load(row + own)
            tl.debug_barrier()
            tl.store(row + i, share, real)
            tl.debug_barrier()
            if SLOPES:
                for tap in tl.static_range(TAPS):
                    tl.store(targets + tap * count + j, tl.sum(share * windows[tap]) / count)
            weight = tl.sum(share) / count
            tl.store(targets + TAPS * count + j, weight)
            rest -= weight * tl.sum(tl.where(i == own, apart, 0.0))
        tl.store(ranks + plane, rank)
        tl.store(rests + plane, rest)
    else:
        for tap in tl.static_range(TAPS):
            tl.store(targets + tap * count + i, windows[tap] / count, real)
        tl.store(targets + TAPS * count + i, 1.0 / count, real)
        tl.store(landmarks + i, i, real)
        tl.store(ranks + plane, count)
        tl.store(rests + plane, 0.0)


@triton.jit
def _pixels(pixels: tl.tensor, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's plane, and its block of pixels."""
    blocks = tl.cdiv(pixels, BLOCK)
    first = tl.program_id(0) % blocks * BLOCK
    return (tl.program_id(0) // blocks).to(tl.int64), first + tl.arange(0, BLOCK)


@triton.jit(do_not_specialize=["height", "width", "count"])
def _rarity(
    planes: tl.tensor,
    samples: tl.tensor,
    landmarks: tl.tensor,
    ranks: tl.tensor,
    targets: tl.tensor,
    rests: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    count: int,
    scale: float,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    TAPS: tl.constexpr = WINDOW * WINDOW
    pixels = height * width
    plane, at = _pixels(pixels, BLOCK)
    planes += plane * pixels
    windows = _windows(planes, at // width, at % width, at < pixels, height, width, WINDOW)
    total = tl.zeros((BLOCK,), tl.float32) + tl.load(rests + plane)
    for j in range(tl.load(ranks + plane)):
        sample = samples + plane * count * TAPS + tl.load(landmarks + plane * count + j)
        weight = tl.load(targets + (plane * (TAPS + 1) + TAPS) * count + j)
        total += weight * _unlikeness(windows, sample, count, scale, TAPS)
    tl.store(out + plane * pixels + at, total, at < pixels)


@triton.jit(do_not_specialize=["height", "width", "count"])
def _pull_pixels(
    grad: tl.tensor,
    planes: tl.tensor,
    samples: tl.tensor,
    landmarks: tl.tensor,
    ranks: tl.tensor,
    targets: tl.tensor,
    moments: tl.tensor,
    to_windows: tl.tensor,
    height: int,
    width: int,
    count: int,
    scale: float,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each block keeps its own moments of the landmarks: atomic adds would not be deterministic."""
    TAPS: tl.constexpr = WINDOW * WINDOW
    pixels = height * width
    plane, at = _pixels(pixels, BLOCK)
    planes += plane * pixels
    windows = _windows(planes, at // width, at % width, at < pixels, height, width, WINDOW)
    weights = tl.load(grad + plane * pixels + at, at < pixels, 0.0) * (2 * 0.69314718 * scale)
    moments += tl.program_id(0).to(tl.int64) * count * (TAPS + 1)
    targets += plane * (TAPS + 1) * count
    slopes = ()
    for _ in tl.static_range(TAPS):
        slopes += (tl.zeros((BLOCK,), tl.float32),)
    for j in range(tl.load(ranks + plane)):
        sample = samples + plane * count * TAPS + tl.load(landmarks + plane * count + j)
        pulls = weights * (1 - _unlikeness(windows, sample, count, scale, TAPS))
        tl.store(moments + j * (TAPS + 1) + TAPS, tl.sum(pulls))
        weight, updated = tl.load(targets + TAPS * count + j), ()
        for tap in tl.static_range(TAPS):
            tl.store(moments + j * (TAPS + 1) + tap, tl.sum(pulls * windows[tap]))
            offset = weight * windows[tap] - tl.load(targets + tap * count + j)
            updated += (slopes[tap] + pulls * offset,)
        slopes = updated
    for tap in tl.static_range(TAPS):
        tl.store(to_windows + (plane * TAPS + tap) * pixels + at, slopes[tap], at < pixels)


@triton.jit(do_not_specialize=["blocks", "count"])
def _pull_samples(
    moments: tl.tensor,
    samples: tl.tensor,
    ranks: tl.tensor,
    shares: tl.tensor,
    to_samples: tl.tensor,
    blocks: int,
    count: int,
    TAPS: tl.constexpr,
    MOST: tl.constexpr,
    COUNT: tl.constexpr,
) -> None:
    """Share the landmarks' moments out to one tap of the samples."""
    plane, tap = (tl.program_id(0) // TAPS).to(tl.int64), tl.program_id(0) % TAPS
    i, rank = tl.arange(0, COUNT), tl.load(ranks + plane)
    values = tl.load(samples + (plane * TAPS + tap) * count + i, i < count, 0.0)
    slopes = tl.zeros((COUNT,), tl.float32)
    for j in range(rank):
        masses, sums = tl.zeros((COUNT,), tl.float32), tl.zeros((COUNT,), tl.float32)
        for first in range(0, blocks, COUNT):
            own = moments + ((plane * blocks + first + i) * count + j) * (TAPS + 1)
            masses += tl.load(own + TAPS, first + i < blocks, 0.0)
            sums += tl.load(own + tap, first + i < blocks, 0.0)
        share = tl.load(shares + (plane * MOST + j) * count + i, (i < count) & (rank < count), 0.0)
        share = tl.where((rank == count) & (i == j), 1.0, share)
        slopes += share * (values * tl.sum(masses) - tl.sum(sums))
    tl.store(to_samples + (plane * TAPS + tap) * count + i, slopes / count, i < count)


@triton.jit
def _reflection(
    at: tl.tensor, size: tl.tensor, which: tl.tensor, MARGIN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A pixel's own place, or its image before or after the plane; and whether it has that."""
    image = tl.where(which == 0, at, tl.where(which == 1, -at, 2 * size - 2 - at))
    return image, ((which == 0) | (image != at)) & (image >= -MARGIN) & (image < size + MARGIN)


@triton.jit(do_not_specialize=["height", "width"])
def _fold(
    windows: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Give each pixel the sum of the windows' values that came from it."""
    pixels = height * width
    plane, at = _pixels(pixels, BLOCK)
    windows += plane * WINDOW * WINDOW * pixels
    rows, columns, total = at // width, at % width, tl.zeros((BLOCK,), tl.float32)
    for which in range(9):
        y, has_row = _reflection(rows, height, which // 3, WINDOW // 2)
        x, has_column = _reflection(columns, width, which % 3, WINDOW // 2)
        real = has_row & has_column & (at < pixels)
        if tl.max(real.to(tl.int32)) > 0:
            for tap in tl.static_range(WINDOW * WINDOW):
                row, column = y - (tap // WINDOW - WINDOW // 2), x - (tap % WINDOW - WINDOW // 2)
                inside = real & (row >= 0) & (row < height) & (column >= 0) & (column < width)
                own = windows + tap * tl.cast(pixels, tl.int64)
                total += tl.load(own + (row * width + column), inside, 0.0)
    tl.store(out + plane * pixels + at, total, at < pixels)


def _is_covered(planes: Tensor, positions: Tensor, window: int) -> bool:
    mirrors_once = window // 2 < min(planes.shape[2:])
    return mirrors_once and window <= LARGEST_WINDOW and len(positions) <= _MOST_SAMPLES


def _groups(positions: Tensor, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The planes of (B, C, H, W) tensors, as many at a time as the fit has memory for."""
    length = _SAMPLES_AT_ONCE // len(positions)
    return zip(*(x.contiguous().flatten(0, 1).split(length) for x in tensors), strict=True)


def _settings(
    planes: Tensor, positions: Tensor, window: int, sigma: float
) -> tuple[int, int, int, float, int]:
    return planes.shape[-2], planes.shape[-1], len(positions), math.log2(math.e) / sigma**2, window


def _padded(count: int) -> int:
    return max(512, triton.next_power_of_2(count))


def _fitted(planes: Tensor, positions: Tensor, window: int, sigma: float, slopes: bool) -> Fit:
    batch, count, taps = len(planes), len(positions), window**2
    fit = Fit(
        planes.new_empty(batch, taps, count),
        planes.new_empty(batch, count, dtype=torch.int32),
        planes.new_empty(batch, dtype=torch.int32),
        planes.new_empty(batch, MOST_LANDMARKS, count),
        planes.new_empty(batch, taps + 1, count),
        planes.new_empty(batch),
    )
    settings = _settings(planes, positions, window, sigma)
    limits = LANDMARK_ERROR, KERNEL_NOISE, MOST_LANDMARKS, _padded(count)
    _fit[(batch,)](planes, positions.contiguous(), *fit, *settings, *limits, slopes)
    return fit


def rarity(planes: Tensor, positions: Tensor, window: int, sigma: float) -> Tensor:
    if not _is_covered(planes, positions, window):
        return NotImplemented
    out, settings = planes.new_empty(planes.shape), _settings(planes, positions, window, sigma)
    for group, results in _groups(positions, planes, out):
        fit = _fitted(group, positions, window, sigma, False)
        grid = (len(group) * triton.cdiv(group.shape[1:].numel(), _BLOCK),)
        _rarity[grid](group, *fit[:3], *fit[4:], results, *settings, _BLOCK, num_warps=2)
    return out


def rarity_gradient(
    grad: Tensor, planes: Tensor, positions: Tensor, window: int, sigma: float
) -> Tensor:
    if not _is_covered(planes, positions, window):
        return NotImplemented
    out, settings = planes.new_empty(planes.shape), _settings(planes, positions, window, sigma)
    (height, width, count), taps = settings[:3], window**2
    blocks = triton.cdiv(height * width, _GRADIENT_BLOCK)
    places = positions[:, 1].add(positions[:, 0], alpha=width)
    for given, group, results in _groups(positions, grad, planes, out):
        batch, fit = len(group), _fitted(group, positions, window, sigma, True)
        moments = group.new_empty(batch, blocks, count, taps + 1)
        to_windows = group.new_empty(batch, taps, height * width)
        tensors = given, group, *fit[:3], fit.targets, moments, to_windows
        _pull_pixels[(batch * blocks,)](*tensors, *settings, _GRADIENT_BLOCK, num_warps=1)
        to_samples = torch.empty_like(fit.samples)
        sizes = blocks, count, taps, MOST_LANDMARKS, _padded(count)
        _pull_samples[(batch * taps,)](moments, fit.samples, *fit[2:4], to_samples, *sizes)
        to_windows.index_add_(2, places, to_samples)
        _fold[(batch * blocks,)](
            to_windows, results, height, width, window, _GRADIENT_BLOCK, num_warps=1
        )
    return out


def _trial(device: str) -> tuple[Tensor, Tensor, int, float]:
    return noise(device, 1, 2, 20, 40), (20 * noise(device, 30, 2)).long(), 3, 4.0


TRIALS = {
    rarity: _trial,
    rarity_gradient: lambda device: (noise(device, 1, 2, 20, 40), *_trial(device)),
}
