"""The sum of each row's least dissimilarities, without sorting and without the pair matrix."""

from typing import Any

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.boxes import dissimilarities, in_blocks, least_excess, tree_order
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel
from torchsal.kernels.cpu.vectors import (
    WIDTH,
    any_set,
    load,
    load_first,
    ordinals,
    scratch,
    spread,
    sqrt,
    store,
    where,
)
from torchsal.kernels.tolerances import SUM_BOUNDS

_QUERIES = 4  # whose weights serve every image, while an image's features serve those queries
_RUN, _LONG_RUN = 64, 256  # queries that start afresh, so that no result depends on the threads
_EXACT = 2e-7  # bounds so close leave only ties open
_ROUGH = 0.05


@inline
def _tally(row: ndarray, threshold: float32) -> tuple[float32, float32]:
    """The count and the sum of the values up to a threshold."""
    count = total = spread(0)
    for j in range(0, len(row), WIDTH):
        values = load(row, j)
        is_under = values <= threshold
        count, total = where(is_under, count + 1, count), where(is_under, total + values, total)
    return float32(sum(count)), float32(sum(total))


@inline
def _select(
    row: ndarray, count: int, threshold: float32, slack: float
) -> tuple[float32, float32, float32, float32]:
    """The least values' sum. They are those up to `low`, and a `share` of those up to `high`.

    Each pass counts and sums the values under a threshold, and so narrows an interval that holds
    the count-th value. The values inside that interval bound the part of the sum still unknown.
    """
    low = low_count = low_sum = high_count = high_sum = total = share = float32(0)
    high, wanted = float32(np.inf), float32(count)
    for attempt in range(64):
        under, under_sum = _tally(row, threshold)
        if under == wanted:
            return under_sum, threshold, threshold, share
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
        if most - least <= float32(slack) * most:
            break
        if low_count:
            root = np.sqrt(low_count)
            guess = low + (high - low) * (np.sqrt(wanted) - root) / (np.sqrt(high_count) - root)
        # The mean splits any interval, ties included.
        threshold = guess if attempt < 10 and low < guess < high else mean
    return total, low, high, share


@inline
def _padded(features: ndarray) -> ndarray:
    """(B, D, L) features with zeros up to whole fours of D and whole vectors of L."""
    batch, width, length = features.shape
    padded = scratch(batch * ((width + 3) // 4 * 4), length)
    padded = padded.reshape(batch, -1, padded.shape[1])
    for image in range(batch):
        for k in range(padded.shape[1]):
            for j in range(0, length, WIDTH):
                values = load_first(features, (image, k, j), length - j) if k < width else spread(0)
                store(padded, (image, k, j), values)
    return padded


@inline
def _weigh(y: float32, x: float32, places: ndarray, weights: ndarray) -> None:
    """Beyond the last candidate they are NaN, which is under no threshold."""
    length = places.shape[1]
    for j in range(0, length, WIDTH):
        dy = y - load_first(places, (0, j), length - j)
        dx = x - load_first(places, (1, j), length - j)
        weight = 1 / (1 + sqrt(dy * dy + dx * dx))
        store(weights, j, where(ordinals() < length - j, weight, np.nan))


@inline
def _dissimilarities(
    queries: ndarray, i: int, candidates: ndarray, weights: ndarray, norm: int, row: ndarray
) -> None:
    for k in range(0, len(queries), 4):
        qa, qb, qc, qd = queries[k, i], queries[k + 1, i], queries[k + 2, i], queries[k + 3, i]
        for j in range(0, len(row), WIDTH):
            a, b = qa - load(candidates, (k, j)), qb - load(candidates, (k + 1, j))
            c, d = qc - load(candidates, (k + 2, j)), qd - load(candidates, (k + 3, j))
            if norm == 1:
                part = ((abs(a) + abs(b)) + (abs(c) + abs(d))) * load(weights, j)
            else:
                part = (a * a + b * b) + (c * c + d * d)
            store(row, j, load(row, j) + part if k else part)
    for j in range(0, len(row) if norm == 2 else 0, WIDTH):
        store(row, j, sqrt(load(row, j)) * load(weights, j))


@jit
def _sum_l1(
    start: int,
    stop: int,
    queries: ndarray,
    candidates: ndarray,
    positions: ndarray,
    places: ndarray,
    count: int,
    out: ndarray,
) -> None:
    queries, candidates = _padded(queries), _padded(candidates)
    weights, row = scratch(_QUERIES, places.shape[1]), scratch(1, places.shape[1])[0]
    thresholds = np.empty(len(queries), float32)  # The last row's is a good start for the next.
    for first in range(start * _RUN, min(stop * _RUN, len(positions)), _QUERIES):
        last = min(first + _QUERIES, len(positions))
        if first % _RUN == 0:
            thresholds[:] = np.inf
        for i in range(first, last):
            _weigh(positions[i, 0], positions[i, 1], places, weights[i - first])
        for image in range(len(queries)):
            for i in range(first, last):
                _dissimilarities(queries[image], i, candidates[image], weights[i - first], 1, row)
                out[image, i], low, high, share = _select(row, count, thresholds[image], SUM_BOUNDS)
                thresholds[image] = low + share * (high - low) if share else low


@inline
def _has_match(rows: ndarray, at: int, thresholds: ndarray) -> bool:
    found = False
    for i in range(4):
        found |= any_set(load(rows, (i, at)) <= thresholds[i])
    return found


@jit
def _sum_l2(
    start: int,
    stop: int,
    queries: ndarray,
    order: ndarray,
    blocks: ndarray,
    boxes: ndarray,
    count: int,
    out: ndarray,
) -> None:
    """The blocks that held the last four queries' matches bound the search for the next four's."""
    rows, excess = scratch(4, (len(blocks) + 1) * WIDTH), scratch(1, len(blocks))[0]
    kept, due = np.empty(len(blocks) + 1, np.int64), np.empty(len(blocks) + 1, np.int64)
    four, thresholds, length = np.empty((queries.shape[1], 4), float32), np.empty(4, float32), 0
    for first in range(start * _LONG_RUN, min(stop * _LONG_RUN, len(order)), 4):
        if first % _LONG_RUN == 0:
            thresholds[:], length = np.inf, 0
        for i in range(4):
            for k in range(len(four)):
                four[k, i] = queries[order[min(first + i, len(order) - 1)], k]
        for j in range(length):
            dissimilarities(four, blocks, kept[j], rows, j * WIDTH)
        for i in range(4 if length else 0):
            thresholds[i] = _select(rows[i, : length * WIDTH], count, thresholds[i], _ROUGH)[2]
        least_excess(four, thresholds, boxes, excess)
        for j in range(length):
            excess[kept[j]] = 1
        waiting = 0
        for block in range(len(blocks)):
            due[waiting] = block
            waiting += excess[block] <= 0
        for block in due[:waiting]:
            dissimilarities(four, blocks, block, rows, length * WIDTH)
            kept[length] = block
            if _has_match(rows, length * WIDTH, thresholds):
                length += 1
        for i in range(4):
            found = _select(rows[i, : length * WIDTH], count, thresholds[i], SUM_BOUNDS)
            out[order[min(first + i, len(order) - 1)]], thresholds[i] = found[0], found[2]
        searched, length = length, 0
        for j in range(searched):
            kept[length] = kept[j]
            length += _has_match(rows, j * WIDTH, thresholds)


@jit
def _nearest_gradients(
    start: int,
    stop: int,
    grad: ndarray,
    queries: ndarray,
    candidates: ndarray,
    positions: ndarray,
    places: ndarray,
    count: int,
    norm: int,
    to_queries: ndarray,
    to_candidates: ndarray,
) -> None:
    """Candidates that tie for the last places share them."""
    queries, candidates = _padded(queries[start:stop]), _padded(candidates[start:stop])
    totals, thresholds = _padded(to_candidates[start:stop]), np.full(stop - start, float32(np.inf))
    weights, row = scratch(1, places.shape[1])[0], scratch(1, places.shape[1])[0]
    for i in range(len(positions)):
        _weigh(positions[i, 0], positions[i, 1], places, weights)
        for image in range(stop - start):
            _dissimilarities(queries[image], i, candidates[image], weights, norm, row)
            _, low, high, share = _select(row, count, thresholds[image], _EXACT)
            thresholds[image] = low + share * (high - low) if share else low
            for j in range(0, len(row), WIDTH):
                values, weight = load(row, j), load(weights, j)
                pull = where(values <= low, 1, share) * weight * grad[start + image, i]
                if norm == 2:
                    pull = where(values > 0, pull * weight / values, 0)
                store(row, j, where(values <= high, pull, 0))
            for k in range(to_queries.shape[1]):
                total, query = spread(0), queries[image, k, i]
                for j in range(0, len(row), WIDTH):
                    difference, pull = query - load(candidates, (image, k, j)), load(row, j)
                    if norm == 2:
                        slope = pull * difference
                    else:
                        slope = where(difference > 0, pull, where(difference < 0, 0 - pull, 0))
                    total += slope
                    store(totals, (image, k, j), load(totals, (image, k, j)) - slope)
                to_queries[start + image, k, i] = sum(total)
    for image in range(stop - start):
        for k in range(to_candidates.shape[1]):
            for j in range(to_candidates.shape[2]):
                to_candidates[start + image, k, j] = totals[image, k, j]


def nearest_sum(
    queries: Tensor, candidates: Tensor, positions: Tensor, places: Tensor, count: int, norm: int
) -> Tensor:
    out = queries.new_empty(queries.shape[:2])
    runs = -(-len(positions) // (_RUN if norm == 1 else _LONG_RUN))
    if norm == 1:
        parallel(_sum_l1, runs, queries.mT, candidates.mT, positions, places.T, count, out)
        return out
    for own, others, sums in zip(queries, candidates, out, strict=True):
        blocks, order = in_blocks(array(others), array(places)), tree_order(array(own))
        parallel(_sum_l2, runs, torch.cat([own, positions], 1), order, *blocks, count, sums)
    return out


def nearest_gradients(
    grad: Tensor,
    queries: Tensor,
    candidates: Tensor,
    positions: Tensor,
    places: Tensor,
    *settings: Any,
) -> tuple[Tensor, Tensor]:
    tensors = queries.mT, candidates.mT, positions, places.T
    to_queries, to_candidates = (grad.new_zeros(x.shape) for x in tensors[:2])
    parallel(_nearest_gradients, len(grad), grad, *tensors, *settings, to_queries, to_candidates)
    return to_queries.mT, to_candidates.mT
