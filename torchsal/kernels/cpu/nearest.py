"""The sum of each row's least dissimilarities, without sorting and without the pair matrix."""

from typing import Any

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint64
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.tolerances import SUM_BOUNDS


@inline
def _tally(row: ndarray, threshold: float32) -> tuple[float32, float32]:
    """The count and the sum of the values up to a threshold. Two at a time hide the latency."""
    half = uint64(len(row) // 2)
    count = float32(len(row) % 2) * float32(row[-1] <= threshold)
    total = count * row[-1]
    for j in range(half):
        a, b = row[j], row[j + half]
        has_a, has_b = float32(a <= threshold), float32(b <= threshold)
        count += has_a + has_b
        total += has_a * a + has_b * b
    return count, total


@inline
def _sum_of_least(row: ndarray, count: int, threshold: float32) -> tuple[float32, float32]:
    """The sum, and the threshold that found it, which is a good start for a similar row.

    Each pass counts and sums the values under a threshold, and so narrows an interval that holds
    the count-th value. The values inside that interval bound the part of the sum still unknown.
    """
    low = low_count = low_sum = high_count = high_sum = total = float32(0)
    high, wanted = float32(np.inf), float32(count)
    for attempt in range(64):
        under, under_sum = _tally(row, threshold)
        if under == wanted:
            return under_sum, threshold
        if under < wanted:
            low, low_count, low_sum = threshold, under, under_sum
        else:
            high, high_count, high_sum = threshold, under, under_sum
        # Counts grow about as the square of the threshold.
        guess = threshold * np.sqrt(wanted / under)
        if not high_count:
            threshold = guess if attempt < 6 else float32(np.inf)
            continue
        missing, between = wanted - low_count, high_count - low_count
        mean, share = (high_sum - low_sum) / between, missing / between
        most = low_sum + missing * mean
        least = max(low_sum + missing * low, high_sum - (high_count - wanted) * high)
        total = max(low_sum + missing * (low + share * (mean - low)), least)
        if most - least <= float32(SUM_BOUNDS) * most:
            break
        if low_count:
            root = np.sqrt(low_count)
            guess = low + (high - low) * (np.sqrt(wanted) - root) / (np.sqrt(high_count) - root)
        # The mean splits any interval, ties included.
        threshold = guess if attempt < 10 and low < guess < high else mean
    return total, threshold


@inline
def _indices_of_least(row: ndarray, out: ndarray) -> None:
    """Floats that are not negative sort as their bits do: build the last one from the top bit."""
    keys, threshold, under = row.view(int32), int32(0), 0
    for bit in range(30, -1, -1):
        trial, found = int32(threshold + (1 << bit)), float32(0)
        for j in range(len(keys)):
            found += float32(keys[j] < trial)
        if found <= len(out):
            threshold, under = trial, int(found)
        if under == len(out):
            break
    done, ties = 0, len(out) - under
    for j in range(len(keys)):
        if keys[j] <= threshold and (keys[j] < threshold or ties > 0) and done < len(out):
            ties -= keys[j] == threshold
            out[done] = j
            done += 1


@jit
def _nearest(
    start: int,
    stop: int,
    queries: ndarray,
    candidates: ndarray,
    query_positions: ndarray,
    candidate_positions: ndarray,
    count: int,
    norm: int,
    sums: ndarray | None,
    indices: ndarray | None,
) -> None:
    batch, _, length = candidates.shape
    weights, row = np.empty((8, length), float32), np.empty(length, float32)
    thresholds = np.zeros(batch, float32)
    # The weights of a few queries serve every image; an image's features serve those queries.
    for first in range(start, stop, len(weights)):
        last = min(first + len(weights), stop)
        for i in range(first, last):
            y, x = query_positions[i, 0], query_positions[i, 1]
            for j in range(length):
                dy, dx = y - candidate_positions[0, j], x - candidate_positions[1, j]
                weights[i - first, j] = float32(1) / (float32(1) + np.sqrt(dy * dy + dx * dx))
        for image in range(batch):
            for i in range(first, last):
                _dissimilarities(
                    queries[image, i], candidates[image], weights[i - first], norm, row
                )
                if sums is not None:
                    sums[image, i], thresholds[image] = _sum_of_least(row, count, thresholds[image])
                if indices is not None:
                    _indices_of_least(row, indices[image, i])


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


def _launch(
    queries: Tensor, candidates: Tensor, positions: Tensor, places: Tensor, *others: Any
) -> None:
    if missing := -queries.shape[2] % 4:
        queries, candidates = F.pad(queries, (0, missing)), F.pad(candidates, (0, missing))
    parallel(_nearest, queries.shape[1], queries, candidates.mT, positions, places.T, *others)


def nearest_sum(queries: Tensor, *others: Any) -> Tensor:
    sums = queries.new_empty(queries.shape[:2])
    _launch(queries, *others, sums, None)
    return sums


def nearest_indices(queries: Tensor, *others: Any) -> Tensor:
    indices = queries.new_zeros(*queries.shape[:2], others[-2], dtype=torch.int64)
    _launch(queries, *others, None, indices)
    return indices
