"""Metrics that take a map as a distribution, as pysaliency defines them. All are float64.

Maps are float `(B, pixels)` rows. They are widened and scaled a block at a time, so a large one
stays in the cache. A *scaling* is `(B, 2)`: what is added to a row, and what that is divided by.
"""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from torchsal.kernels.scoring import EPS
from torchsal.ops.dispatch import block_length, fused
from torchsal.ops.maps import widened

_FAINT = 0.01  # of the mean: `divergence` pulls on an empty pixel as on one that holds this


@fused(cpu="distributions:scalings", doubles=True)
def scalings(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Those that give each row the range [0, 1], zero mean and unit deviation, and a sum of 1.

    The first two make a constant row zeros. The last lifts a negative minimum to zero, and makes
    zeros uniform.
    """
    low, high = widened(rows.amin(1, keepdim=True)), widened(rows.amax(1, keepdim=True))
    first = widened(rows[:, :1])  # exact for a constant row, whose mean would be rounded
    mean = first + _total(lambda x: x - first, rows) / rows.shape[1]
    variance = _total(lambda x: (x - mean).square_(), rows) / rows.shape[1]
    lift = low.neg().relu()
    total = _total(lambda x: x + lift, rows)
    return (
        torch.cat([-low, torch.where(high > low, high - low, 1)], 1),
        torch.cat([-mean, torch.where(variance > 0, variance, 1).sqrt()], 1),
        torch.cat([lift + (total == 0), torch.where(total == 0, rows.shape[1], total)], 1),
    )


@fused(cpu="distributions:correlation", doubles=True)
def correlation(rows: Tensor, human: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    """`(B,)`, given the scalings that standardise both."""
    products = _total(lambda x, y: scaled(x, ours) * scaled(y, theirs), rows, human)
    return products[:, 0] / rows.shape[1]


@fused(cpu="distributions:similarity", doubles=True)
def similarity(rows: Tensor, human: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    """`(B,)`, given the scalings that give both a sum of 1."""
    return _total(lambda x, y: torch.minimum(scaled(x, ours), scaled(y, theirs)), rows, human)[:, 0]


@fused(cpu="distributions:divergence", doubles=True)
def divergence(rows: Tensor, human: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    """As `similarity`: the regularised form of the MIT/Tübingen benchmark, in nats."""

    def terms(model: Tensor, truth: Tensor) -> Tensor:
        model, truth = scaled(model, ours), scaled(truth, theirs)
        if model.requires_grad:
            # Zeros stay zeros, but lose their slope of 1 / EPS, which would drown all others.
            model = torch.where(model > 0, model, model * (EPS * rows.shape[1] / _FAINT))
        return (truth / model.add_(EPS)).add_(EPS).log_().mul_(truth)

    return _total(terms, rows, human)[:, 0]


def scaled(rows: Tensor, scaling: Tensor) -> Tensor:
    return (widened(rows) + scaling[:, :1]).div_(scaling[:, 1:])


def _total(function: Callable[..., Tensor], *rows: Tensor) -> Tensor:
    """`(B, 1)`: the sum of a function of each pixel."""
    blocks = zip(*(x.split(block_length(2, x), 1) for x in rows), strict=True)
    return reduce(torch.add, (function(*map(widened, x)).sum(1, keepdim=True) for x in blocks))
