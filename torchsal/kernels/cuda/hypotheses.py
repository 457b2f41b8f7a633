"""Hypotheses about the figure: a program holds all the regions of one, or of an image."""

import math
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda import graph
from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.figure import BORDER, CORNER_SLACK, LEAST_DENSITY, TINY

_BORDER, _LEAST_DENSITY, _TINY = map(tl.constexpr, (BORDER, LEAST_DENSITY, TINY))
_CORNER_SLACK = tl.constexpr(CORNER_SLACK)
_TILE = tl.constexpr(2**13)  # values of a matrix in registers at a time
_MOST_REGIONS = 1024


@triton.jit
def _row(rows: tl.tensor, index: tl.tensor, count: int, BLOCK: tl.constexpr) -> tl.tensor:
    """One row of the regions' values, padded with zeros."""
    at = tl.arange(0, BLOCK)
    return tl.load(rows + index * count + at, at < count, 0.0)


@triton.jit
def _write(out: tl.tensor, values: tl.tensor, count: int, BLOCK: tl.constexpr) -> None:
    """This program's row of the result."""
    at = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0).to(tl.int64) * count + at, values, at < count)


@triton.jit
def _regions(
    positions: tl.tensor, areas: tl.tensor, image: tl.tensor, count: int, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    down = _row(positions, 2 * image, count, BLOCK)
    return down, _row(positions, 2 * image + 1, count, BLOCK), _row(areas, image, count, BLOCK)


@triton.jit
def _weighted_sums(
    weights: tl.tuple,
    matrices: tl.tensor,
    image: tl.tensor,
    scratch: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each of the weights times the image's symmetric matrix, padded with ones."""
    ROWS: tl.constexpr = min(BLOCK, _TILE // BLOCK)
    at = tl.arange(0, BLOCK)
    matrices += image * count * count
    scratch += tl.program_id(0).to(tl.int64) * len(weights) * count
    for first in range(0, count, ROWS):
        rows = first + tl.arange(0, ROWS)
        real = (rows[:, None] < count) & (at[None, :] < count)
        tile = tl.load(matrices + rows[:, None] * count + at[None, :], real, 0.0)
        for k in tl.static_range(len(weights)):
            part = tl.sum(tile * weights[k][None, :], 1)
            tl.store(scratch + k * count + rows, part, rows < count)
    tl.debug_barrier()
    sums = ()
    for k in tl.static_range(len(weights)):
        sums += (tl.load(scratch + k * count + at, at < count, 1.0),)
    return sums


@triton.jit
def _posterior(sums: tl.tuple, prior: tl.tensor) -> tl.tensor:
    return tl.sigmoid(tl.log((sums[0] + _LEAST_DENSITY) / (sums[1] + _LEAST_DENSITY)) + prior)


@triton.jit
def _border(down: tl.tensor, across: tl.tensor, area: tl.tensor) -> tl.tensor:
    return area * tl.exp((tl.maximum(tl.abs(down), tl.abs(across)) - 0.5) / _BORDER)


@triton.jit
def _stretch(values: tl.tensor, count: int, BLOCK: tl.constexpr) -> tl.tensor:
    real = tl.arange(0, BLOCK) < count
    low = tl.min(tl.where(real, values, float("inf")))
    values = tl.where(real, values - low, 0.0)
    extent = tl.max(values)
    return values / tl.where(extent > 0, extent, 1.0)


@triton.jit
def _log_variance(total: tl.tensor, first: tl.tensor, second: tl.tensor) -> tl.tensor:
    mean = first / total
    return tl.log(second / total - mean * mean + 3 * _TINY)


@triton.jit
def _spread_prior(
    alike: tl.tensor,
    positions: tl.tensor,
    areas: tl.tensor,
    tallness: float,
    breadth: float,
    out: tl.tensor,
    scratch: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    image = tl.program_id(0).to(tl.int64)
    down, across, area = _regions(positions, areas, image, count, BLOCK)
    powers = (area, area * down, area * down * down, area * across, area * across * across)
    sums = _weighted_sums(powers, alike, image, scratch, count, BLOCK)
    prior = tallness * _log_variance(sums[0], sums[1], sums[2])
    prior += breadth * _log_variance(sums[0], sums[3], sums[4])
    _write(out, prior - tl.sum(area * prior) / count, count, BLOCK)


@triton.jit
def _first_evidence(
    alike: tl.tensor,
    positions: tl.tensor,
    areas: tl.tensor,
    prior: tl.tensor,
    guesses: tl.tensor,
    corners: float,
    out: tl.tensor,
    scratch: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
    K: tl.constexpr,
) -> None:
    image, guess = (tl.program_id(0) // K).to(tl.int64), guesses + tl.program_id(0) % K * 5
    width, height, drop = tl.load(guess), tl.load(guess + 1), tl.load(guess + 2)
    weight, tilt = tl.load(guess + 3), tl.load(guess + 4)
    down, across, area = _regions(positions, areas, image, count, BLOCK)
    y, x = (down - drop) / height, across / width
    central, border = tl.exp(-0.5 * (y * y + x * x)), _border(down, across, area)
    slopes = tl.where(down > 0, corners * (tl.abs(across) - 0.5), 0.0) - tilt * down
    figure = area * central * (count / tl.sum(area * central))
    ground = border * tl.exp(slopes) * (weight * count / tl.sum(border))
    sums = _weighted_sums((figure, ground), alike, image, scratch, count, BLOCK)
    _write(out, central * _posterior(sums, _row(prior, image, count, BLOCK)), count, BLOCK)


@triton.jit
def _guided_evidence(
    alike: tl.tensor,
    positions: tl.tensor,
    areas: tl.tensor,
    prior: tl.tensor,
    figures: tl.tensor,
    drift: float,
    out: tl.tensor,
    scratch: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
    K: tl.constexpr,
) -> None:
    own = tl.program_id(0).to(tl.int64)
    _down, across, area = _regions(positions, areas, own // K, count, BLOCK)
    figure = _row(figures, own, count, BLOCK)
    sample, ground = area * figure, area * (1 - figure)
    size = tl.sum(sample) + _TINY * count
    offsets = across - tl.sum(sample * across) / size
    slope = drift / (tl.sum(sample * offsets * offsets) / size + _TINY)
    odds = _row(prior, own // K, count, BLOCK) - slope * offsets * offsets
    sums = _weighted_sums((sample, ground), alike, own // K, scratch, count, BLOCK)
    _write(out, _posterior(sums, odds), count, BLOCK)


@triton.jit
def _settle(
    evidence: tl.tensor,
    leaks: tl.tensor,
    inverse: tl.tensor,
    areas: tl.tensor,
    thresholds: tl.tensor,
    rise: float,
    steepness: float,
    out: tl.tensor,
    scratch: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
    K: tl.constexpr,
) -> None:
    own = tl.program_id(0).to(tl.int64)
    sources = _row(leaks, own // K, count, BLOCK) * _row(evidence, own, count, BLOCK)
    sums = _weighted_sums((sources,), inverse, own // K, scratch, count, BLOCK)
    levels = _stretch(sums[0], count, BLOCK)
    mean = tl.sum(_row(areas, own // K, count, BLOCK) * levels) / count
    middle = tl.load(thresholds + own % K) + rise * mean
    _write(out, tl.sigmoid(steepness * (levels - middle)), count, BLOCK)


@triton.jit
def _severed(
    links: tl.tensor, figure: tl.tensor, grid: int, WINDOW: tl.constexpr, BLOCK: tl.constexpr
) -> tl.tensor:
    at, count = tl.arange(0, BLOCK), grid * grid
    held = tl.zeros((BLOCK,), tl.float32)
    for k in tl.range(WINDOW * WINDOW, loop_unroll_factor=WINDOW):
        # A step that leaves the grid's side lands in another row, but its link is zero.
        other = at + (k // WINDOW - WINDOW // 2) * grid + (k % WINDOW - WINDOW // 2)
        ends = tl.load(figure + other, (other >= 0) & (other < count), 0.0)
        held += _row(links, k, count, BLOCK) * ends
    return tl.sum(held * (1 - _row(figure, 0, count, BLOCK)))


@triton.jit
def _vote(
    figures: tl.tensor,
    evidence: tl.tensor,
    links: tl.tensor,
    positions: tl.tensor,
    areas: tl.tensor,
    prior: tl.tensor,
    merits: tl.tensor,
    steepness: float,
    dissent: float,
    out: tl.tensor,
    grid: int,
    BLOCK: tl.constexpr,
    K: tl.constexpr,
    WINDOW: tl.constexpr,
) -> None:
    image, count = tl.program_id(0).to(tl.int64), grid * grid
    figures += image * K * count
    evidence += image * K * count
    links += image * WINDOW * WINDOW * count
    down, across, area = _regions(positions, areas, image, count, BLOCK)
    odds, border = _row(prior, image, count, BLOCK), _border(down, across, area)
    frame = tl.where(down < tl.abs(across) + _CORNER_SLACK, border, 0.0)
    frame, floor = frame / tl.sum(frame), (border - frame) / tl.sum(border - frame)
    usual, support = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for k in range(K):
        usual += _row(figures, k, count, BLOCK) / K
        support += _row(evidence, k, count, BLOCK)
    # A running softmax. What is stretched next needs no dividing by a total.
    votes, best = tl.zeros((BLOCK,), tl.float32), float("-inf")
    for k in range(K):
        figure, shares = _row(figures, k, count, BLOCK), _row(evidence, k, count, BLOCK)
        sample, rest = area * figure, 1 - figure
        own, common = tl.sum(sample), tl.sum(sample * usual)
        size = own + _TINY * count
        outside = tl.sum(area * rest * shares) / ((1 + _TINY) * count - own)
        results = (
            tl.sum(sample * shares) / size - outside,
            common / (own + tl.sum(area * usual) - common) - tl.sum(sample * rest) / size,
            tl.log(size / count),
            tl.log(_severed(links, figures + k * count, grid, WINDOW, BLOCK) + _TINY),
            tl.sum(figure * frame),
            tl.sum(figure * floor),
            tl.sum(sample * (down * down + across * across)) / size,
            tl.sum(sample * odds) / size,
        )
        score = 0.0
        for merit in tl.static_range(len(results)):
            score += tl.load(merits + merit) * results[merit]
        most = tl.maximum(best, score)
        votes, best = votes * tl.exp(best - most) + figure * tl.exp(score - most), most
    votes = _stretch(votes, count, BLOCK)
    chosen = _stretch(tl.sigmoid(steepness * (votes - 0.5)), count, BLOCK)
    support = _stretch(votes * usual * support, count, BLOCK)
    _write(out, chosen * (1 - dissent + dissent * support), count, BLOCK)


def _launch(kernel: Any, rows: int, sums: int, arguments: tuple[Any, ...], **layout: int) -> Tensor:
    """A program for each row of the (B, rows, N) result, with room for some weighted `sums`."""
    batch, _, count = arguments[0].shape
    if count > _MOST_REGIONS:
        return NotImplemented
    out, scratch = (arguments[0].new_empty(batch, n, count) for n in (rows, rows * sums))
    inputs = (x.contiguous() if isinstance(x, Tensor) else x for x in arguments)
    block = triton.next_power_of_2(count)
    kernel[(batch * rows,)](*inputs, out, scratch, count, block, **layout, num_warps=8)
    return out


def spread_prior(*arguments: Any) -> Tensor:
    return _launch(_spread_prior, 1, 5, arguments)


def first_evidence(
    alike: Tensor, positions: Tensor, areas: Tensor, prior: Tensor, guesses: Tensor, corners: float
) -> Tensor:
    arguments, rows = (alike, positions, areas, prior, guesses, corners), guesses.shape[0]
    return _launch(_first_evidence, rows, 2, arguments, K=rows)


def guided_evidence(
    alike: Tensor, positions: Tensor, areas: Tensor, prior: Tensor, figures: Tensor, drift: float
) -> Tensor:
    arguments, rows = (alike, positions, areas, prior, figures, drift), figures.shape[1]
    return _launch(_guided_evidence, rows, 2, arguments, K=rows)


def settle(evidence: Tensor, links: Tensor, *others: Any) -> Tensor:
    return _launch(_settle, evidence.shape[1], 1, (evidence, *others), K=evidence.shape[1])


def vote(figures: Tensor, evidence: Tensor, links: Tensor, *others: Any) -> Tensor:
    batch, rows, count = figures.shape
    out = figures.new_empty(batch, 1, count)
    inputs = (
        x.contiguous() if isinstance(x, Tensor) else x for x in (figures, evidence, links, *others)
    )
    layout = math.isqrt(count), triton.next_power_of_2(count), rows, math.isqrt(links.shape[1])
    _vote[(batch,)](*inputs, out, *layout, num_warps=8)
    return out


def _trial(device: str, *channels: int) -> list[Tensor]:
    return [noise(device, 2, count, 144) for count in channels]


def _trial_layout(device: str) -> tuple[Tensor, Tensor, Tensor]:
    points, positions, areas = _trial(device, 8, 2, 1)
    return graph.likeness(2 * points), positions - 0.5, areas + 0.5


def _trial_settle(device: str) -> tuple[Any, ...]:
    links, leaks = graph.TRIALS[graph.diffusion_matrix](device)
    (evidence, areas), inverse = _trial(device, 4, 1), graph.diffusion_matrix(links, leaks)
    return evidence, links, leaks, inverse, areas, noise(device, 4), 0.2, 5.0


def _trial_vote(device: str) -> tuple[Any, ...]:
    figures, positions, areas = _trial(device, 4, 2, 1)
    regions = graph.TRIALS[graph.diffusion_matrix](device)[0], positions - 0.5, areas + 0.5, areas
    return figures, figures.square(), *regions, noise(device, 8), 5.0, 0.3


TRIALS = {
    spread_prior: lambda device: (*_trial_layout(device), 0.5, -1.0),
    first_evidence: lambda device: (
        *_trial_layout(device),
        *_trial(device, 1),
        0.2 + noise(device, 4, 5),
        2.0,
    ),
    guided_evidence: lambda device: (*_trial_layout(device), *_trial(device, 1, 4), 0.3),
    settle: _trial_settle,
    vote: _trial_vote,
}
