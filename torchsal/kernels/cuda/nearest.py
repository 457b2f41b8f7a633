"""The sum of each row's least dissimilarities, with the row held in registers."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_LONGEST_ROW = 2**15


@triton.jit(do_not_specialize=["rows", "width", "count"])
def _nearest_sum(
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
):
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
    while (bit > 1 << 8) & (under < count):
        found = tl.sum((keys < threshold + bit).to(tl.int32))
        if found <= count:
            threshold, under = threshold + bit, found
        bit >>= 1
    total = tl.sum(tl.where(keys < threshold, row, 0.0))
    tied = tl.where(
        under < count, (count - under) * tl.cast(threshold, tl.float32, bitcast=True), 0.0
    )
    tl.store(out + query, total + tied)


def nearest_sum(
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
    out = queries.new_empty(batch, rows)
    inputs = (
        x.contiguous() for x in (queries, candidates.mT, query_positions, candidate_positions.T)
    )
    block = max(256, triton.next_power_of_2(length))
    _nearest_sum[(batch * rows,)](
        *inputs, out, rows, length, width, count, norm, block, num_warps=max(1, block // 2048)
    )
    return out


def _trial(device: str) -> tuple[Tensor | int, ...]:
    return *(noise(device, *shape) for shape in [(2, 5, 3), (2, 130, 3), (5, 2), (130, 2)]), 20, 1


TRIALS = {"nearest_sum": _trial}
