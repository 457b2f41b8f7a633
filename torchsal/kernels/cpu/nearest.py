"""The sum of each row's least dissimilarities, without sorting and without the pair matrix."""

import numpy as np
from numpy import float32, ndarray
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.tolerances import SUM_BOUNDS


@inline
def _sum_of_least(row: ndarray, count: int, threshold: float32) -> tuple[float32, float32]:
    """The sum, and the threshold that found it, which is a good start for a similar row.

    Each pass counts and sums the values under a threshold, and so narrows an interval that holds
    the count-th value. The values inside that interval bound the part of the sum still unknown.
    """
    low = low_count = low_sum = high_count = high_sum = total = float32(0)
    high, wanted = float32(np.inf), float32(count)
    for attempt in range(64):
        under = under_sum = float32(0)
        for j in range(len(row)):
            inside = float32(row[j] <= threshold)
            under += inside
            under_sum += inside * row[j]
        if under == wanted:
            return under_sum, threshold
        if under < wanted:
            low, low_count, low_sum = threshold, under, under_sum
        else:
            high, high_count, high_sum = threshold, under, under_sum
        # Counts grow about as the square of the threshold.
        guess = threshold * np.sqrt(wanted / under)
        if not high_count:
            threshold = guess if attempt < 3 else float32(np.inf)
            continue
        missing, between = wanted - low_count, high_count - low_count
        mean, share = (high_sum - low_sum) / between, missing / between
        most = low_sum + missing * mean
        least = max(low_sum + missing * low, high_sum - (high_count - wanted) * high)
        total = max(low_sum + missing * (low + share * (mean - low)), least)
        if most - least <= float32(SUM_BOUNDS) * most:
            break
        if low_count:
            guess = low + share * (high - low)
        # The mean splits any interval, ties included.
        threshold = guess if attempt < 5 and low < guess < high else mean
    return total, threshold


@jit
def _nearest_sum(
    start: int,
    stop: int,
    queries: ndarray,
    candidates: ndarray,
    query_positions: ndarray,
    candidate_positions: ndarray,
    count: int,
    norm: int,
    out: ndarray,
) -> None:
    batch, _, length = candidates.shape
    weights, row = np.empty((8, length), float32), np.empty(length, float32)
    thresholds = np.zeros(batch, float32)
    # The weights of a few queries serve every image; an image's features serve those queries.
    for first in range(start, stop, len(weights)):
        group = min(len(weights), stop - first)
        for i in range(group):
            y, x = query_positions[first + i, 0], query_positions[first + i, 1]
            for j in range(length):
                dy, dx = y - candidate_positions[0, j], x - candidate_positions[1, j]
                weights[i, j] = float32(1) / (float32(1) + np.sqrt(dy * dy + dx * dx))
        for image in range(batch):
            for i in range(group):
                _dissimilarities(
                    queries[image, first + i], candidates[image], weights[i], norm, row
                )
                out[image, first + i], thresholds[image] = _sum_of_least(
                    row, count, thresholds[image]
                )


@inline
def _dissimilarities(
    query: ndarray, candidates: ndarray, weights: ndarray, norm: int, row: ndarray
) -> None:
    row[:] = 0
    for k in range(0, len(query), 4):
        qa, qb, qc, qd = query[k], query[k + 1], query[k + 2], query[k + 3]
        for j in range(len(row)):
            a, b = qa - candidates[k, j], qb - candidates[k + 1, j]
            c, d = qc - candidates[k + 2, j], qd - candidates[k + 3, j]
            if norm == 1:
                row[j] += (abs(a) + abs(b) + abs(c) + abs(d)) * weights[j]
            else:
                row[j] += a * a + b * b + c * c + d * d
    if norm == 2:
        for j in range(len(row)):
            row[j] = np.sqrt(row[j]) * weights[j]


def nearest_sum(
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> Tensor:
    out = queries.new_empty(queries.shape[:2])
    to_fours = (0, -queries.shape[2] % 4)
    features = F.pad(queries, to_fours), F.pad(candidates, to_fours).mT
    positions = query_positions, candidate_positions.T
    parallel(_nearest_sum, queries.shape[1], *features, *positions, count, norm, out)
    return out
