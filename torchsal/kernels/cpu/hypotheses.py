"""Hypotheses about the figure, an image to a thread."""

from typing import Any

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.elementary import exp
from torchsal.kernels.cpu.grid import step_of
from torchsal.kernels.cpu.products import dot, multiply
from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH
from torchsal.kernels.figure import BORDER, CORNER_SLACK, LEAST_DENSITY, TINY

_ONE, _HALF = float32(1), float32(0.5)


@inline
def _stretch(values: ndarray) -> None:
    low = high = values[0]
    for value in values:
        low, high = value if value < low else low, value if value > high else high
    extent = high - low if high > low else _ONE
    for at in range(len(values)):
        values[at] = (values[at] - low) / extent


@inline
def _sigmoid(x: float32) -> float32:
    return _ONE / (_ONE + exp(-x))


@inline
def _posterior(part: float32, rest: float32, prior: float32) -> float32:
    part, rest = part + float32(LEAST_DENSITY), rest + float32(LEAST_DENSITY)
    return part / (part + rest * exp(-prior))


@inline
def _border(down: float32, across: float32, area: float32) -> float32:
    return area * exp((max(abs(down), abs(across)) - _HALF) * float32(1 / BORDER))


@jit
def _spread_prior(
    start: int,
    stop: int,
    alike: ndarray,
    positions: ndarray,
    areas: ndarray,
    tallness: float32,
    breadth: float32,
    out: ndarray,
) -> None:
    count = out.shape[2]
    powers, sums = np.empty((5, count), float32), np.empty((5, count), float32)
    for image in range(start, stop):
        area, prior = areas[image, 0], out[image, 0]
        for axis in range(2):
            for at in range(count):
                powers[axis, at] = area[at] * positions[image, axis, at]
                powers[2 + axis, at] = powers[axis, at] * positions[image, axis, at]
                powers[4, at], prior[at] = area[at], 0
        multiply(powers, alike[image], sums)
        for axis in range(2):
            for at in range(count):
                variance = sums[2 + axis, at] / sums[4, at] - (sums[axis, at] / sums[4, at]) ** 2
                prior[at] += (breadth if axis else tallness) * np.log(variance + float32(3 * TINY))
        mean = dot(area, prior) / float32(count)
        for at in range(count):
            prior[at] -= mean


@jit
def _first_evidence(
    start: int,
    stop: int,
    alike: ndarray,
    positions: ndarray,
    areas: ndarray,
    prior: ndarray,
    guesses: ndarray,
    corners: float32,
    out: ndarray,
) -> None:
    hypotheses, count = out.shape[1:]
    samples = np.empty((2 * hypotheses, count), float32)
    sums = np.empty_like(samples)
    for image in range(start, stop):
        down, across, area = positions[image, 0], positions[image, 1], areas[image, 0]
        for k in range(hypotheses):
            width, height, drop, weight, tilt = guesses[k]
            central, figure, ground = out[image, k], samples[k], samples[hypotheses + k]
            border_total = float32(0)
            for at in range(count):
                y, x = down[at], across[at]
                border, ends = _border(y, x, area[at]), corners * (abs(x) - _HALF) * float32(y > 0)
                ground[at] = border * exp(ends - tilt * y)
                central[at] = exp(-_HALF * (((y - drop) / height) ** 2 + (x / width) ** 2))
                border_total += border
            gain = float32(count) / dot(area, central)
            for at in range(count):
                figure[at] = gain * area[at] * central[at]
                ground[at] *= weight * float32(count) / border_total
        multiply(samples, alike[image], sums)
        for k in range(hypotheses):
            part, rest = sums[k], sums[hypotheses + k]
            for at in range(count):
                out[image, k, at] *= _posterior(part[at], rest[at], prior[image, 0, at])


@jit
def _guided_evidence(
    start: int,
    stop: int,
    alike: ndarray,
    positions: ndarray,
    areas: ndarray,
    prior: ndarray,
    figures: ndarray,
    drift: float32,
    out: ndarray,
) -> None:
    hypotheses, count = out.shape[1:]
    samples = np.empty((2 * hypotheses, count), float32)
    sums = np.empty_like(samples)
    for image in range(start, stop):
        across, area = positions[image, 1], areas[image, 0]
        for k in range(hypotheses):
            figure, sample, ground = figures[image, k], samples[k], samples[hypotheses + k]
            for at in range(count):
                sample[at], ground[at] = area[at] * figure[at], area[at] * (_ONE - figure[at])
        multiply(samples, alike[image], sums)
        for k in range(hypotheses):
            part, rest, offsets = sums[k], sums[hypotheses + k], out[image, k]
            size = dot(area, figures[image, k]) + float32(TINY * count)
            middle = dot(samples[k], across) / size
            for at in range(count):
                offsets[at] = (across[at] - middle) ** 2
            slope = drift / (dot(samples[k], offsets) / size + float32(TINY))
            for at in range(count):
                odds = prior[image, 0, at] - slope * offsets[at]
                offsets[at] = _posterior(part[at], rest[at], odds)


@jit
def _settle(
    start: int,
    stop: int,
    evidence: ndarray,
    leaks: ndarray,
    inverse: ndarray,
    areas: ndarray,
    thresholds: ndarray,
    rise: float32,
    steepness: float32,
    out: ndarray,
) -> None:
    hypotheses, count = out.shape[1:]
    sources = np.empty((hypotheses, count), float32)
    for image in range(start, stop):
        for k in range(hypotheses):
            for at in range(count):
                sources[k, at] = leaks[image, 0, at] * evidence[image, k, at]
        multiply(sources, inverse[image], out[image])
        for k in range(hypotheses):
            figure = out[image, k]
            _stretch(figure)
            middle = thresholds[k] + rise * dot(areas[image, 0], figure) / float32(count)
            for at in range(count):
                figure[at] = _sigmoid(steepness * (figure[at] - middle))


@inline
def _severed(links: ndarray, figure: ndarray) -> float32:
    total = float32(0)
    for k in range(len(links) // 2 + 1, len(links)):
        step = uint64(step_of(links, k))
        for at in range(uint64(len(figure)) - step):
            own, other = figure[at], figure[at + step]
            total += links[k, at] * (own * (_ONE - other) + other * (_ONE - own))
    return total


@jit
def _vote(
    start: int,
    stop: int,
    figures: ndarray,
    evidence: ndarray,
    links: ndarray,
    positions: ndarray,
    areas: ndarray,
    prior: ndarray,
    merits: ndarray,
    steepness: float32,
    dissent: float32,
    out: ndarray,
) -> None:
    hypotheses, count = figures.shape[1:]
    scores, rows = np.empty(hypotheses), np.empty((4, count), float32)
    usual, support, frame, floor = rows[0], rows[1], rows[2], rows[3]
    for image in range(start, stop):
        down, across, area = positions[image, 0], positions[image, 1], areas[image, 0]
        rows.fill(0)
        for k in range(hypotheses):
            for at in range(count):
                usual[at] += figures[image, k, at] / float32(hypotheses)
                support[at] += evidence[image, k, at]
        frame_total = floor_total = float32(0)
        for at in range(count):
            border = _border(down[at], across[at], area[at])
            frame[at] = border * float32(down[at] < abs(across[at]) + float32(CORNER_SLACK))
            floor[at] = border - frame[at]
            frame_total, floor_total = frame_total + frame[at], floor_total + floor[at]
        best = -np.inf
        for k in range(hypotheses):
            figure, shares = figures[image, k], evidence[image, k]
            own = inside = outside = common = doubt = remoteness = odds = float32(0)
            for at in range(count):
                sample, rest = area[at] * figure[at], _ONE - figure[at]
                own += sample
                inside += sample * shares[at]
                outside += area[at] * rest * shares[at]
                common += sample * usual[at]
                doubt += sample * rest
                remoteness += sample * (down[at] ** 2 + across[at] ** 2)
                odds += sample * prior[image, 0, at]
            size = own + TINY * count
            scores[k] = (
                merits[0] * (inside / size - outside / ((1 + TINY) * count - own))
                + merits[1] * (common / (own + dot(area, usual) - common) - doubt / size)
                + merits[2] * np.log(size / count)
                + merits[3] * np.log(_severed(links[image], figure) + TINY)
                + merits[4] * dot(figure, frame) / frame_total
                + merits[5] * dot(figure, floor) / floor_total
                + (merits[6] * remoteness + merits[7] * odds) / size
            )
            best = max(best, scores[k])
        # What is stretched next needs no dividing by a total.
        votes = out[image, 0]
        votes.fill(0)
        for k in range(hypotheses):
            weight = exp(float32(scores[k] - best))
            for at in range(count):
                votes[at] += weight * figures[image, k, at]
        _stretch(votes)
        for at in range(count):
            support[at] *= votes[at] * usual[at]
            votes[at] = _sigmoid(steepness * (votes[at] - _HALF))
        _stretch(votes)
        _stretch(support)
        for at in range(count):
            votes[at] *= _ONE - dissent + dissent * support[at]


def _run(kernel: Any, rows: int, first: Tensor, *others: Tensor | float) -> Tensor:
    """The kernel's (B, rows, N) result."""
    batch, _, count = first.shape
    if count < WIDTH:
        return NotImplemented
    out = first.new_empty(batch, rows, count)
    parallel(
        kernel, batch, first, *(x if isinstance(x, Tensor) else float32(x) for x in others), out
    )
    return out


def spread_prior(*arguments: Any) -> Tensor:
    return _run(_spread_prior, 1, *arguments)


def first_evidence(
    alike: Tensor, positions: Tensor, areas: Tensor, prior: Tensor, guesses: Tensor, corners: float
) -> Tensor:
    return _run(_first_evidence, guesses.shape[0], alike, positions, areas, prior, guesses, corners)


def guided_evidence(
    alike: Tensor, positions: Tensor, areas: Tensor, prior: Tensor, figures: Tensor, drift: float
) -> Tensor:
    return _run(_guided_evidence, figures.shape[1], alike, positions, areas, prior, figures, drift)


def settle(evidence: Tensor, links: Tensor, *others: Any) -> Tensor:
    return _run(_settle, evidence.shape[1], evidence, *others)


def vote(*arguments: Any) -> Tensor:
    return _run(_vote, 1, *arguments)
