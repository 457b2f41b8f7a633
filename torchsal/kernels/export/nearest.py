"""The least dissimilarities without `cdist`, which ONNX lacks."""

import functools

import torch
from torch import Tensor

_PAIRS = 2**22  # of one image, at a time


def _distances(queries: Tensor, candidates: Tensor, norm: int) -> Tensor:
    """A feature at a time, so that the long axis is the last."""
    pairs = zip(queries.split(1, -1), candidates.mT.split(1, -2), strict=True)
    total = functools.reduce(
        torch.add, ((a - b).abs() if norm == 1 else (a - b).square() for a, b in pairs)
    )
    return total if norm == 1 else total.sqrt()


def nearest_sum(
    queries: Tensor, candidates: Tensor, positions: Tensor, places: Tensor, count: int, norm: int
) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return NotImplemented
    length, sums = max(1, _PAIRS // places.shape[0]), []
    for block, own in zip(queries.split(length, 1), positions.split(length), strict=True):
        pairs = _distances(block, candidates, norm) / (1 + _distances(own, places, 2))
        sums.append(pairs.topk(count, largest=False, sorted=False).values.sum(-1))
    return torch.cat(sums, 1)
