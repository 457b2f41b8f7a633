"""Dividing a call's batches into chunks: the images that go through `score` at once.

A long batch is cut into several chunks, which bounds memory. Short batches share one.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from torchsal.detectors.inputs import new_maps


class Demand(NamedTuple):
    """What planning has to know of a batch."""

    length: int
    capacity: int  # how many such images fill a chunk
    kind: Hashable  # only batches of one kind can share a chunk


class Piece(NamedTuple):
    """The images from `start` to before `stop` of one batch."""

    batch: int
    start: int
    stop: int


def plan(demands: Sequence[Demand]) -> list[list[Piece]]:
    """Chunks that hold every image once, and none more than fills it."""
    chunks: list[list[Piece]] = []
    latest: dict[Hashable, tuple[list[Piece], float]] = {}
    for batch, (length, capacity, kind) in enumerate(demands):
        if length > capacity:
            count = math.ceil(length / capacity)
            bounds = [length * part // count for part in range(count + 1)]
            chunks += [[Piece(batch, start, stop)] for start, stop in pairwise(bounds)]
        elif length:
            chunk, filled = latest.get(kind, ([], math.inf))
            if filled + length / capacity > 1:
                chunks.append(chunk := [])
                filled = 0
            chunk.append(Piece(batch, 0, length))
            latest[kind] = chunk, filled + length / capacity
    return chunks


def in_chunks(
    function: Callable[[Sequence[Tensor]], list[Tensor]],
    batches: Sequence[Tensor],
    demands: Sequence[Demand],
) -> list[Tensor]:
    """The maps of (B, C, H, W) batches, given a function from one chunk's pieces to theirs."""
    maps: dict[int, Tensor] = {}
    for chunk in plan(demands):
        results = function([batches[batch][start:stop] for batch, start, stop in chunk])
        for (batch, start, stop), result in zip(chunk, results, strict=True):
            if stop - start == demands[batch].length:
                maps[batch] = result
                continue
            if not start:
                maps[batch] = new_maps(batches[batch])
            maps[batch][start:stop] = result
        del results, result  # Or they would last through the next chunk.
    return [maps[index] if len(batch) else new_maps(batch) for index, batch in enumerate(batches)]
