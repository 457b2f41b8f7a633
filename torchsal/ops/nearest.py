"""The summed dissimilarity of each patch to those most like it."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import block_length, fused, is_exporting, opaque

_EXACT = "donot_use_mm_for_euclid_dist"


def _least(
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> Iterator[torch.return_types.topk]:
    """The least dissimilarities and their indices, for one block of queries after another."""
    images = 1 if is_exporting() else candidates.shape[0]
    length = block_length(images * candidates.shape[1], queries)
    blocks = zip(queries.split(length, 1), query_positions.split(length), strict=True)
    for block, positions in blocks:
        divisors = 1 + torch.cdist(positions, candidate_positions, compute_mode=_EXACT)
        pairs = torch.cdist(block, candidates, norm, compute_mode=_EXACT) / divisors
        yield pairs.topk(count, largest=False, sorted=False)


@fused(cpu="nearest:nearest_gradients", cuda="nearest:nearest_gradients")
def nearest_gradients(
    grad: Tensor,
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> tuple[Tensor, Tensor]:
    """Of the queries and the candidates, given that of `nearest_sum` and its arguments."""
    batch, _, width = candidates.shape
    length = block_length(batch * count, queries)
    planes = candidates.mT.contiguous()
    to_queries, to_planes = [], torch.zeros_like(planes)
    blocks = queries.split(length, 1), query_positions.split(length), grad.split(length, 1)
    for block, positions, weights in zip(*blocks, strict=True):
        least = _least(block, candidates, positions, candidate_positions, count, norm)
        index = torch.cat([part.indices for part in least], 1)
        divisors = 1 + (positions[:, None] - candidate_positions[index]).norm(dim=-1)
        index = index.view(batch, 1, -1).expand(-1, width, -1)
        differences = block.mT[..., None] - planes.gather(2, index).unflatten(2, (-1, count))
        slopes = differences.sign_() if norm == 1 else F.normalize(differences, dim=1)
        slopes *= (weights[..., None] / divisors)[:, None]
        to_queries.append(slopes.sum(3).mT)
        to_planes.scatter_add_(2, index, slopes.flatten(2))
    return torch.cat(to_queries, 1), -to_planes.mT


@opaque(
    fake=lambda queries, *_: queries.new_empty(queries.shape[:2]),
    backward=lambda grad, result, *arguments: nearest_gradients(grad, *arguments),
    gradients=("queries", "candidates"),
    cpu="nearest:nearest_sum",
    cuda="nearest:nearest_sum",
    export="nearest:nearest_sum",
)
def nearest_sum(
    queries: Tensor,
    candidates: Tensor,
    query_positions: Tensor,
    candidate_positions: Tensor,
    count: int,
    norm: int,
) -> Tensor:
    """Sum each of (B, Q, D) queries' `count` least dissimilarities to (B, L, D) candidates.

    A dissimilarity is the L1 or L2 distance (`norm`) of the features, divided by one plus the
    distance of the positions, which are (Q, 2) and (L, 2). Returns (B, Q).
    """
    blocks = _least(queries, candidates, query_positions, candidate_positions, count, norm)
    return torch.cat([least.values.sum(-1) for least in blocks], 1)
