"""The salient-object metrics that are read from a histogram: an image to a program, in float64."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels import scoring
from torchsal.kernels.cuda.trials import noise

_LEVELS, _EPS = tl.constexpr(scoring.LEVELS), tl.constexpr(scoring.EPS)
_BETA_SQUARED = tl.constexpr(scoring.BETA_SQUARED)


@triton.jit
def _at_least_one(count: tl.tensor) -> tl.tensor:
    return tl.where(count > 1, count, 1)


@triton.jit
def _f_measure(precision: tl.tensor, recall: tl.tensor) -> tl.tensor:
    return precision * (1 + _BETA_SQUARED) * recall / (precision * _BETA_SQUARED + recall + _EPS)


@triton.jit
def _alignment(map_bias: tl.tensor, mask_bias: tl.tensor) -> tl.tensor:
    lifted = 1 + 2 * map_bias * mask_bias / (map_bias * map_bias + mask_bias * mask_bias + _EPS)
    return lifted * lifted / 4


@triton.jit
def _moments(counts: tl.tensor, values: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    count = tl.sum(counts)
    mean = tl.sum(counts / _at_least_one(count) * values)
    variance = tl.sum(counts * (values - mean) * (values - mean)) / _at_least_one(count - 1)
    return count, mean, variance


@triton.jit
def _object_similarity(counts: tl.tensor, agreement: tl.tensor) -> tl.tensor:
    count, mean, variance = _moments(counts, agreement)
    return count * 2 * mean / (mean * mean + 1 + tl.sqrt(variance) + _EPS)


@triton.jit
def _region_similarity(every: tl.tensor, foreground: tl.tensor, values: tl.tensor) -> tl.tensor:
    count, mean, variance = _moments(every, values)
    area, degrees = tl.sum(foreground), _at_least_one(count - 1)
    share = area / _at_least_one(count)
    covariance = tl.where(area == count, 0, tl.sum(foreground * (values - mean)) / degrees)
    denominator = (mean * mean + share * share) * (variance + area * (1 - share) / degrees)
    similarity = 4 * mean * share * covariance / (denominator + _EPS)
    return count * tl.where(denominator == 0, 1, similarity)


@triton.jit
def _part(counts: tl.tensor, part: int) -> tl.tensor:
    return tl.load(counts + part * _LEVELS).to(tl.float64)


@triton.jit
def _from_level(histogram: tl.tensor, first: tl.tensor) -> tl.tensor:
    return tl.gather(tl.sum(histogram) - tl.cumsum(histogram) + histogram, first, 0)


@triton.jit
def _scores(counts: tl.tensor, scores: tl.tensor, curves: tl.tensor) -> None:
    image, level = tl.program_id(0).to(tl.int64), tl.arange(0, _LEVELS)
    counts += image * 8 * _LEVELS + level
    background = _part(counts, 0) + _part(counts, 2) + _part(counts, 4) + _part(counts, 6)
    foreground = _part(counts, 1) + _part(counts, 3) + _part(counts, 5) + _part(counts, 7)
    every = background + foreground
    pixels, area = tl.sum(every), tl.sum(foreground)
    unit = level.to(tl.float64) / 255
    low, high = tl.min(tl.where(every > 0, unit, 1)), tl.max(tl.where(every > 0, unit, 0))
    values = (unit - tl.where(high > low, low, 0)) / tl.where(high > low, high - low, 1)
    mean = tl.sum(every * values) / pixels

    scores += image * 5
    tl.store(scores, tl.sum(background * values + foreground * (1 - values)) / pixels)
    chosen = (values >= 2 * mean) | (values >= 1)
    taken, found = tl.sum(tl.where(chosen, every, 0)), tl.sum(tl.where(chosen, foreground, 0))
    tl.store(scores + 1, _f_measure(found / _at_least_one(taken), found / _at_least_one(area)))
    structure = _object_similarity(background, 1 - values) + _object_similarity(foreground, values)
    for quadrant in range(4):
        inside = _part(counts, 2 * quadrant + 1)
        structure += _region_similarity(_part(counts, 2 * quadrant) + inside, inside, values)
    structure = tl.where(structure > 0, structure, 0) / pixels / 2
    tl.store(scores + 2, tl.where(area == 0, 1 - mean, tl.where(area == pixels, mean, structure)))
    overlap = tl.sum(tl.where(values > 0.5, foreground, 0))
    union = area + tl.sum(tl.where(values > 0.5, background, 0))
    tl.store(scores + 4, tl.where(area > 0, overlap / _at_least_one(union), float("nan")))

    # Bisect for the first level that reaches each threshold.
    thresholds, first = tl.maximum((values * 255).to(tl.int32), 0), tl.zeros_like(level)
    for bit in range(8):
        step = 128 >> bit
        first += tl.where(tl.gather(thresholds, first + step - 1, 0) < level, step, 0)
    false_positives, hits = _from_level(background, first), _from_level(foreground, first)
    selected, misses = hits + false_positives, area - hits
    predicted, actual = selected / pixels, area / pixels
    aligned = hits * _alignment(1 - predicted, 1 - actual)
    aligned += false_positives * _alignment(1 - predicted, -actual)
    aligned += misses * _alignment(-predicted, 1 - actual)
    aligned += (pixels - selected - misses) * _alignment(-predicted, -actual)
    aligned = tl.where(area == 0, pixels - selected, tl.where(area == pixels, selected, aligned))
    tl.store(scores + 3, tl.sum(aligned) / _LEVELS / _at_least_one(pixels - 1))

    curves += image * 4 * _LEVELS + level
    precision, recall = hits / _at_least_one(selected), hits / _at_least_one(area)
    fallout = false_positives / _at_least_one(pixels - area)
    tl.store(curves, precision)
    tl.store(curves + _LEVELS, recall)
    tl.store(curves + 2 * _LEVELS, _f_measure(precision, recall))
    tl.store(curves + 3 * _LEVELS, tl.where((area > 0) & (area < pixels), fallout, float("nan")))


def histogram_scores(counts: Tensor) -> tuple[Tensor, Tensor]:
    scores = counts.new_empty(len(counts), 5, dtype=torch.float64)
    curves = scores.new_empty(len(counts), 4, scoring.LEVELS)
    _scores[(len(counts),)](counts.contiguous(), scores, curves, enable_fp_fusion=False)
    return scores, curves


def _trial(device: str) -> tuple[Tensor]:
    counts = (9 * noise(device, 2, 8, scoring.LEVELS)).long()
    counts[1, :, :17] = counts[1, :, 204:] = 0
    return (counts,)


TRIALS = {histogram_scores: _trial}
