"""Dividing a call's batches into chunks: the images that go through `score` at once.

A long batch is cut into several chunks, which bounds memory. Short batches share one.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.detectors.inputs import new_maps
from torchsal.kernels.memory import new_floats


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
    chunks = plan(demands)
    # Split once and joined once: under autograd, each slice would cost the whole batch.
    lengths: list[list[int]] = [[] for _ in batches]
    for batch, start, stop in chain.from_iterable(chunks):
        lengths[batch].append(stop - start)
    pieces = [
        iter(x.split(n) if len(n) > 1 else [x]) for x, n in zip(batches, lengths, strict=True)
    ]
    maps: list[list[Tensor]] = [[] for _ in batches]
    for chunk in chunks:
        results = function([next(pieces[piece.batch]) for piece in chunk])
        for (batch, start, stop), result in zip(chunk, results, strict=True):
            if stop - start == demands[batch].length or result.requires_grad:
                maps[batch].append(result)
                continue
            if not start:
                maps[batch].append(_room_for(result, demands[batch].length))
            maps[batch][0][start:stop] = result
        del results, result  # Or they would last through the next chunk.
    return [
        torch.cat(parts) if len(parts) > 1 else parts[0] if parts else new_maps(batch)
        for parts, batch in zip(maps, batches, strict=True)
    ]


def _room_for(maps: Tensor, count: int) -> Tensor:
    is_plain = type(maps) is Tensor and maps.is_cpu and maps.dtype == torch.float32
    return (new_floats if is_plain else maps.new_empty)(count, *maps.shape[1:])
