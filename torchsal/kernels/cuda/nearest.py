"""The sum of each row's least dissimilarities, with the row held in registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_LONGEST_ROW = 2**15


@triton.jit
def _dissimilarities(
    query: tl.tensor,
    candidates: tl.tensor,
    position: tl.tensor,
    places: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    NORM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Those of one query, with infinity beyond the last; and their divisors."""
    j = tl.arange(0, BLOCK)
    real = j < length
    row = tl.zeros((BLOCK,), tl.float32)
    for k in range(width):
        difference = tl.load(query + k * rows) - tl.load(candidates + k * length + j, real, 0.0)
        row += tl.abs(difference) if NORM == 1 else difference * difference
    if NORM == 2:
        row = tl.sqrt(row)
    dy = tl.load(position) - tl.load(places + j, real, 0.0)
    dx = tl.load(position + rows) - tl.load(places + length + j, real, 0.0)
    divisors = 1 + tl.sqrt(dy * dy + dx * dx)
    return tl.where(real, row / divisors, float("inf")), divisors


@triton.jit
def _threshold(
    keys: tl.tensor, count: tl.tensor, LAST: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A key with up to `count` under it, and how many. If they are fewer, it is the next one.

    Floats that are not negative sort as their bits do: it is built from the top bit down to LAST.
    """
    threshold, under, bit = 0, 0, 1 << 30
    while (bit >= LAST) & (under < count):
        found = tl.sum((keys < threshold + bit).to(tl.int32))
        if found <= count:
            threshold, under = threshold + bit, found
        bit >>= 1
    return threshold, under


@triton.jit(do_not_specialize=["rows", "width", "count"])
def _nearest_sum(
    queries: tl.tensor,
    candidates: tl.tensor,
    positions: tl.tensor,
    places: tl.tensor,
    out: tl.tensor,
    rows: int,
    length: int,
    width: int,
    count: int,
    NORM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image, i = (tl.program_id(0) // rows).to(tl.int64), tl.program_id(0) % rows
    query, candidates = queries + image * width * rows + i, candidates + image * width * length
    row, _ = _dissimilarities(
        query, candidates, positions + i, places, rows, length, width, NORM, BLOCK
    )
    keys = row.to(tl.int32, bitcast=True)
    threshold, under = _threshold(keys, count, 1 << 9)
    ties = (count - under) * tl.cast(threshold, tl.float32, bitcast=True)
    total = tl.sum(tl.where(keys < threshold, row, 0.0))
    tl.store(out + tl.program_id(0), total + tl.where(under < count, ties, 0.0))


@triton.jit(do_not_specialize=["rows", "length", "width", "count", "turned"])
def _pull(
    grad: tl.tensor,
    thresholds: tl.tensor,
    shares: tl.tensor,
    queries: tl.tensor,
    candidates: tl.tensor,
    positions: tl.tensor,
    places: tl.tensor,
    out: tl.tensor,
    rows: int,
    length: int,
    width: int,
    count: int,
    turned: int,
    NORM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The gradient of one query; it also stores its threshold, and the share that ties there get.

    Once `turned`, the queries and the candidates have changed places, and it reads those. One
    compiled kernel serves both, so that a pair's dissimilarity is the same to the last bit.
    """
    image, i = (tl.program_id(0) // rows).to(tl.int64), tl.program_id(0) % rows
    query, candidates = queries + image * width * rows + i, candidates + image * width * length
    row, divisors = _dissimilarities(
        query, candidates, positions + i, places, rows, length, width, NORM, BLOCK
    )
    j, keys = tl.arange(0, BLOCK), row.to(tl.int32, bitcast=True)
    if turned != 0:
        at = image * length + j
        limits = tl.load(thresholds + at, j < length, 0)
        tied = tl.where(keys == limits, tl.load(shares + at, j < length, 0.0), 0.0)
        pulls = tl.where(keys < limits, 1.0, tied) * tl.load(grad + at, j < length, 0.0)
    else:
        threshold, under = _threshold(keys, count, 1)
        share = (count - under) / tl.maximum(tl.sum((keys == threshold).to(tl.float32)), 1.0)
        tl.store(thresholds + tl.program_id(0), threshold)
        tl.store(shares + tl.program_id(0), share)
        tied = tl.where(keys == threshold, share, 0.0)
        pulls = tl.where(keys < threshold, 1.0, tied) * tl.load(grad + tl.program_id(0))
    pulls = tl.where(j < length, pulls / divisors, 0.0)
    if NORM == 2:
        pulls /= tl.where(row > 0, row * divisors, 1.0)
    for k in range(width):
        slopes = tl.load(query + k * rows) - tl.load(candidates + k * length + j, j < length, 0.0)
        if NORM == 1:
            slopes = tl.where(slopes > 0, 1.0, tl.where(slopes < 0, -1.0, 0.0))
        tl.store(out + tl.program_id(0).to(tl.int64) * width + k, tl.sum(pulls * slopes))


def _block(length: int, share: int) -> dict[str, int]:
    """A row, and the warps that leave a `share` of it to each thread."""
    block = max(256, triton.next_power_of_2(length))
    return {"BLOCK": block, "num_warps": min(max(1, block // (32 * share)), 16)}


def nearest_sum(
    queries: Tensor, candidates: Tensor, positions: Tensor, places: Tensor, count: int, norm: int
) -> Tensor:
    (batch, rows, width), length = queries.shape, len(places)
    if length > _LONGEST_ROW:
        return NotImplemented
    inputs = (x.mT.contiguous() for x in (queries, candidates, positions, places))
    out = queries.new_empty(batch, rows)
    _nearest_sum[(batch * rows,)](
        *inputs, out, rows, length, width, count, norm, **_block(length, 64)
    )
    return out


def nearest_gradients(grad: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *tensors, count, norm = arguments
    (batch, rows, width), length = tensors[0].shape, tensors[1].shape[1]
    if max(rows, length) > _LONGEST_ROW:
        return NotImplemented
    queries, candidates, positions, places = (x.mT.contiguous() for x in tensors)
    to_queries, to_candidates = (grad.new_empty(batch, n, width) for n in (rows, length))
    choices = grad.new_empty(batch, rows, dtype=torch.int32), grad.new_empty(batch, rows)
    shared, block = (grad.contiguous(), *choices), _block(max(rows, length), 16)
    forth = queries, candidates, positions, places, to_queries, rows, length
    _pull[(batch * rows,)](*shared, *forth, width, count, 0, norm, **block)
    back = candidates, queries, places, positions, to_candidates, length, rows
    _pull[(batch * length,)](*shared, *back, width, count, 1, norm, **block)
    return to_queries, to_candidates


def _trial(device: str) -> tuple[Tensor | int, ...]:
    return *(noise(device, *shape) for shape in [(2, 5, 3), (2, 30, 3), (5, 2), (30, 2)]), 20, 1


TRIALS = {
    nearest_sum: _trial,
    nearest_gradients: lambda device: (noise(device, 2, 5), *_trial(device)),
}
