"""The salient-object metrics that are read from a histogram, an image at a time."""

import numpy as np
import torch
from numpy import int32, ndarray, uint8
from torch import Tensor

from torchsal.kernels.cpu.runtime import array, exact, inline, jit, parallel
from torchsal.kernels.scoring import BETA_SQUARED, EPS, LEVELS


@exact
def _rounded_ratio(total: int, count: int) -> int:
    return int(np.rint(total / max(count, 1)))


@jit
def _parts(start: int, stop: int, masks: ndarray, out: ndarray) -> None:
    _, height, width = masks.shape
    for image in range(start, stop):
        mask, columns = masks[image], np.zeros(width, int32)
        area = down = across = 0
        for y in range(height):
            count = int32(0)
            for x in range(width):
                columns[x] += mask[y, x] != 0
                count = int32(count + (mask[y, x] != 0))
            area, down = area + int(count), down + int(count) * y
        for x in range(width):
            across += columns[x] * x
        middle_y, middle_x = _rounded_ratio(down, area), _rounded_ratio(across, area)
        sides = np.empty(width, uint8)
        for x in range(width):
            sides[x] = 2 * (x > middle_x)
        for y in range(height):
            below = 4 * (y > middle_y)
            for x in range(width):
                out[image, y, x] = below + sides[x] + (mask[y, x] != 0)


@exact
def _stretch(every: ndarray, values: ndarray, thresholds: ndarray) -> None:
    low, high = 0, LEVELS - 1
    while low < high and not every[low]:
        low += 1
    while low < high and not every[high]:
        high -= 1
    offset, extent = (low / 255, high / 255 - low / 255) if high > low else (0.0, 1.0)
    for level in range(LEVELS):
        values[level] = (level / 255 - offset) / extent
        thresholds[level] = min(max(int(values[level] * 255), 0), 255)


@exact
def _moments(counts: ndarray, values: ndarray) -> tuple[float, float, float]:
    count = mean = variance = 0.0
    for level in range(LEVELS):
        count += counts[level]
    for level in range(LEVELS):
        if counts[level]:
            mean += counts[level] / count * values[level]
    for level in range(LEVELS):
        variance += counts[level] * (values[level] - mean) ** 2
    return count, mean, variance / max(count - 1, 1)


@exact
def _region_similarity(every: ndarray, foreground: ndarray, values: ndarray) -> float:
    count, mean, variance = _moments(every, values)
    area = covariance = 0.0
    for level in range(LEVELS):
        area += foreground[level]
        covariance += foreground[level] * (values[level] - mean)
    degrees, share = max(count - 1, 1), area / max(count, 1)
    numerator = 0 if area == count else 4 * mean * share * covariance / degrees
    denominator = (mean**2 + share**2) * (variance + area * (1 - share) / degrees)
    return count * (numerator / (denominator + EPS) if denominator else 1)


@inline
def _f_measure(precision: float, recall: float) -> float:
    return (1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall + EPS)


@inline
def _alignment(map_bias: float, mask_bias: float) -> float:
    return (1 + 2 * map_bias * mask_bias / (map_bias**2 + mask_bias**2 + EPS)) ** 2 / 4


@exact
def _sweep(false_positives: ndarray, hits: ndarray, curves: ndarray) -> float:
    """Fill the curves from the counts at or above each threshold. Returns the E-measure."""
    area, pixels, total = hits[0], hits[0] + false_positives[0], 0.0
    for at in range(LEVELS):
        selected, misses = hits[at] + false_positives[at], area - hits[at]
        precision, recall = hits[at] / max(selected, 1), hits[at] / max(area, 1)
        curves[0, at], curves[1, at] = precision, recall
        curves[2, at] = _f_measure(precision, recall)
        curves[3, at] = false_positives[at] / (pixels - area) if area else np.nan
        taken, share = selected / pixels, area / pixels
        aligned = (
            hits[at] * _alignment(1 - taken, 1 - share)
            + false_positives[at] * _alignment(1 - taken, -share)
            + misses * _alignment(-taken, 1 - share)
            + (pixels - selected - misses) * _alignment(-taken, -share)
        )
        total += pixels - selected if area == 0 else selected if area == pixels else aligned
    return total / LEVELS / max(pixels - 1, 1)


@exact
def _score(counts: ndarray, scores: ndarray, curves: ndarray) -> None:
    sums, thresholds = np.zeros((11, LEVELS)), np.empty(LEVELS, np.int64)
    quadrants, background, foreground, every = sums[:4], sums[4], sums[5], sums[6]
    values, opposites, false_positives, hits = sums[7], sums[8], sums[9], sums[10]
    for quadrant in range(4):
        for level in range(LEVELS):
            outside, inside = counts[2 * quadrant, level], counts[2 * quadrant + 1, level]
            quadrants[quadrant, level] = outside + inside
            background[level] += outside
            foreground[level] += inside
            every[level] += outside + inside
    _stretch(every, values, thresholds)
    total = error = 0.0
    for level in range(LEVELS):
        opposites[level] = 1 - values[level]
        total += every[level] * values[level]
        error += background[level] * values[level] + foreground[level] * opposites[level]
        false_positives[thresholds[level]] += background[level]
        hits[thresholds[level]] += foreground[level]
    for at in range(LEVELS - 2, -1, -1):
        false_positives[at] += false_positives[at + 1]
        hits[at] += hits[at + 1]
    area, pixels = hits[0], hits[0] + false_positives[0]
    mean = total / pixels

    chosen = chosen_hits = overlap = excess = structure = 0.0
    for level in range(LEVELS):
        if values[level] >= min(2 * mean, 1):
            chosen, chosen_hits = chosen + every[level], chosen_hits + foreground[level]
        if values[level] > 0.5:
            overlap, excess = overlap + foreground[level], excess + background[level]
    for count, agreement, variance in _moments(background, opposites), _moments(foreground, values):
        structure += count * 2 * agreement / (agreement**2 + 1 + np.sqrt(variance) + EPS)
    for quadrant in range(4):
        structure += _region_similarity(quadrants[quadrant], counts[2 * quadrant + 1], values)
    scores[0] = error / pixels
    scores[1] = _f_measure(chosen_hits / max(chosen, 1), chosen_hits / max(area, 1))
    scores[2] = (
        1 - mean if area == 0 else mean if area == pixels else max(structure / pixels, 0) / 2
    )
    scores[3] = _sweep(false_positives, hits, curves)
    scores[4] = overlap / (area + excess) if area else np.nan


@jit
def _scores(start: int, stop: int, counts: ndarray, scores: ndarray, curves: ndarray) -> None:
    for image in range(start, stop):
        _score(counts[image], scores[image], curves[image])


def mask_parts(masks: Tensor) -> Tensor:
    out = np.empty(masks.shape, uint8)
    parallel(_parts, len(out), array(masks).view(uint8), out)
    return torch.from_numpy(out)


def histogram_scores(counts: Tensor) -> tuple[Tensor, Tensor]:
    images = counts.shape[0]
    scores, curves = np.empty((images, 5)), np.empty((images, 4, LEVELS))
    parallel(_scores, images, counts, scores, curves)
    return torch.from_numpy(scores), torch.from_numpy(curves)
