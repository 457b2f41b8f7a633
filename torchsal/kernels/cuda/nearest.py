"""The sum of each row's least dissimilarities, with the row held in registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_LONGEST_ROW = 2**15


@triton.jit(do_not_specialize=["rows", "width", "count"])
def _nearest(
    queries: tl.tensor,
    candidates: tl.tensor,
    query_positions: tl.tensor,
    candidate_positions: tl.tensor,
    out: tl.tensor,
    rows: int,
    length: int,
    width: int,
    count: int,
    NORM: tl.constexpr,
    BLOCK: tl.constexpr,
    INDICES: tl.constexpr,
) -> None:
    query = tl.program_id(0).to(tl.int64)
    j = tl.arange(0, BLOCK)
    real = j < length
    row = tl.zeros((BLOCK,), tl.float32)
    candidates += query // rows * width * length
    for k in range(width):
        difference = tl.load(queries + query * width + k) - tl.load(
            candidates + k * length + j, real, 0.0
        )
        row += tl.abs(difference) if NORM == 1 else difference * difference
    if NORM == 2:
        row = tl.sqrt(row)
    query_positions += 2 * (query % rows)
    dy = tl.load(query_positions) - tl.load(candidate_positions + j, real, 0.0)
    dx = tl.load(query_positions + 1) - tl.load(candidate_positions + length + j, real, 0.0)
    row = tl.where(real, row / (1 + tl.sqrt(dy * dy + dx * dx)), float("inf"))

    # Floats that are not negative sort as their bits do: build the count-th one from the top bit.
    keys = row.to(tl.int32, bitcast=True)
    threshold, under, bit = 0, 0, 1 << 30
    while (bit > (0 if INDICES else 1 << 8)) & (under < count):
        found = tl.sum((keys < threshold + bit).to(tl.int32))
        if found <= count:
            threshold, under = threshold + bit, found
        bit >>= 1
    if INDICES:
        tied = keys == threshold
        taken = (keys < threshold) | (tied & (tl.cumsum(tied.to(tl.int32)) <= count - under))
        slot = tl.cumsum(taken.to(tl.int32)) - 1
        tl.store(out + query * count + slot, j, taken & real & (slot < count))
    else:
        ties = (count - under) * tl.cast(threshold, tl.float32, bitcast=True)
        total = tl.sum(tl.where(keys < threshold, row, 0.0))
        tl.store(out + query, total + tl.where(under < count, ties, 0.0))


def _launch(
    out: Tensor,
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> Tensor:
    (batch, rows, width), length = queries.shape, candidates.shape[1]
    if length > _LONGEST_ROW:
        return NotImplemented
    inputs = (
        x.contiguous() for x in (queries, candidates.mT, query_positions, candidate_positions.T)
    )
    block = max(256, triton.next_power_of_2(length))
    sizes, warps = (rows, length, width, count), max(1, block // 2048)
    _nearest[(batch * rows,)](*inputs, out, *sizes, norm, block, out.ndim == 3, num_warps=warps)
    return out


def nearest_sum(queries: Tensor, *others: Any) -> Tensor:
    return _launch(queries.new_empty(queries.shape[:2]), queries, *others)


def nearest_indices(queries: Tensor, *others: Any) -> Tensor:
    indices = queries.new_zeros(*queries.shape[:2], others[-2], dtype=torch.int64)
    return _launch(indices, queries, *others)


def _trial(device: str) -> tuple[Tensor | int, ...]:
    return *(noise(device, *shape) for shape in [(2, 5, 3), (2, 130, 3), (5, 2), (130, 2)]), 20, 1


TRIALS = {nearest_sum: _trial, nearest_indices: _trial}
