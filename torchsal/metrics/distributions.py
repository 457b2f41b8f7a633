"""Metrics that compare a map with the human fixation density, as pysaliency defines them.

Maps are `(B, pixels)` rows of any dtype. They are widened and scaled a block at a time, so a large
one stays in the cache.
"""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from torchsal.kernels.scoring import EPS
from torchsal.ops.dispatch import block_length
from torchsal.ops.maps import widened

Scaling = Callable[[Tensor], Tensor]

_FAINT = 0.01  # of the mean: `divergence` pulls on an empty pixel as on one that holds this


def as_wide_as_fits(maps: Tensor) -> Tensor:
    """`(B, 1, H, W)` as rows. Those of one block are widened here, once."""
    rows = maps.flatten(1)
    return widened(rows) if rows.shape[1] <= block_length(2, rows) else rows


def _total(function: Callable[..., Tensor], *rows: Tensor) -> Tensor:
    """`(B, 1)`: the sum of a function of each pixel."""
    blocks = zip(*(x.split(block_length(2, x), 1) for x in rows), strict=True)
    return reduce(torch.add, (function(*map(widened, x)).sum(1, keepdim=True) for x in blocks))


def standardizer(rows: Tensor) -> Scaling:
    """What gives the rows' values zero mean and unit deviation; a constant row, zeros."""
    first = widened(rows[:, :1])  # exact for a constant row, whose mean would be rounded
    mean = first + _total(lambda x: x - first, rows) / rows.shape[1]
    variance = _total(lambda x: (x - mean).square_(), rows) / rows.shape[1]
    gain = torch.where(variance > 0, variance, 1).rsqrt()
    return lambda values: (values - mean).mul_(gain)


def normalizer(rows: Tensor) -> Scaling:
    """What gives them a sum of 1, lifting a negative minimum to zero; zeros become uniform."""
    lift = widened(rows.amin(1, keepdim=True)).neg().relu()
    total = _total(lambda x: x + lift, rows)
    lift, total = lift + (total == 0), torch.where(total == 0, rows.shape[1], total)
    return lambda values: (values + lift).div_(total)


def correlation(rows: Tensor, human: Tensor) -> Tensor:
    ours, theirs = standardizer(rows), standardizer(human)
    return _total(lambda x, y: ours(x) * theirs(y), rows, human)[:, 0] / rows.shape[1]


def similarity(rows: Tensor, human: Tensor) -> Tensor:
    ours, theirs = normalizer(rows), normalizer(human)
    return _total(lambda x, y: torch.minimum(ours(x), theirs(y)), rows, human)[:, 0]


def divergence(rows: Tensor, human: Tensor) -> Tensor:
    """The regularised form of the MIT/Tübingen benchmark, in nats."""
    ours, theirs = normalizer(rows), normalizer(human)

    def terms(model: Tensor, truth: Tensor) -> Tensor:
        model, truth = ours(model), theirs(truth)
        if model.requires_grad:
            # Zeros stay zeros, but lose their slope of 1 / EPS, which would drown all others.
            model = torch.where(model > 0, model, model * (EPS * rows.shape[1] / _FAINT))
        return (truth / model.add_(EPS)).add_(EPS).log_().mul_(truth)

    return _total(terms, rows, human)[:, 0]
