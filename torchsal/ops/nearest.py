"""The summed dissimilarity of each patch to those most like it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import block_length, opaque

_EXACT = "donot_use_mm_for_euclid_dist"


def _nearest(
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """For each block of queries: itself, its least dissimilarities, their indices and divisors."""
    length = block_length(candidates.shape[0] * candidates.shape[1], queries)
    for block, positions in zip(
        queries.split(length, 1), query_positions.split(length), strict=True
    ):
        divisors = 1 + torch.cdist(positions, candidate_positions, compute_mode=_EXACT)
        pairs = torch.cdist(block, candidates, norm, compute_mode=_EXACT) / divisors
        least, index = pairs.topk(count, largest=False, sorted=False)
        yield block, least, index, divisors


def _backward(
    grad: Tensor, result: Tensor, queries: Tensor, candidates: Tensor, *others: Any
) -> list[Tensor]:
    batch, _, width = candidates.shape
    images = torch.arange(batch, device=grad.device)[:, None, None]
    to_queries, to_candidates, done = [], torch.zeros_like(candidates), 0
    for block, _, index, divisors in _nearest(queries, candidates, *others):
        differences = block[:, :, None] - candidates[images, index]
        slopes = differences.sign() if others[-1] == 1 else F.normalize(differences, dim=-1)
        weights = grad[:, done : done + block.shape[1], None]
        slopes *= (weights / divisors.expand(batch, -1, -1).gather(2, index))[..., None]
        to_queries.append(slopes.sum(2))
        targets = index.flatten(1)[..., None].expand(-1, -1, width)
        to_candidates.scatter_add_(1, targets, -slopes.flatten(1, 2))
        done += block.shape[1]
    return [torch.cat(to_queries, 1), to_candidates]


@opaque(lambda queries, *_: queries.new_empty(queries.shape[:2]), _backward)
def nearest_sum(
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> Tensor:
    """Sum, for each of (B, Q, D) queries, its `count` least dissimilarities to (B, L, D) candidates.

    A dissimilarity is the L1 or L2 distance (`norm`) of the features, divided by one plus the
    distance of the positions, which are (Q, 2) and (L, 2). Returns (B, Q).
    """
    blocks = _nearest(queries, candidates, query_positions, candidate_positions, count, norm)
    return torch.cat([least.sum(-1) for _, least, _, _ in blocks], 1)
