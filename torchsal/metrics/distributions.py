"""Metrics that compare a map with the human fixation density, as pysaliency defines them."""

import math

import torch
from torch import Tensor

from torchsal.metrics.inputs import EPS

_FAINT = 0.01  # of the mean: `divergence` pulls on an empty pixel as on one that holds this


def center(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows less their means, and their `(B, 1)` deviations, which are 1 for constant rows."""
    centered = rows - rows[:, :1]  # exact for a constant row, whose mean would be rounded
    centered -= centered.mean(1, keepdim=True)
    deviation = centered.norm(dim=1, keepdim=True) / math.sqrt(rows.shape[1])
    return centered, torch.where(deviation > 0, deviation, 1)


def as_distribution(rows: Tensor) -> Tensor:
    """Scale to sum 1, lifting a negative minimum to zero; a row of zeros becomes uniform."""
    rows = rows + rows.amin(1, keepdim=True).neg().relu()
    rows += rows.sum(1, keepdim=True) == 0
    return rows.div_(rows.sum(1, keepdim=True))


def correlation(rows: Tensor, human: Tensor) -> Tensor:
    (rows, deviation), (human, human_deviation) = center(rows), center(human)
    return (rows * human).mean(1) / (deviation * human_deviation)[:, 0]


def similarity(rows: Tensor, human: Tensor) -> Tensor:
    return torch.minimum(as_distribution(rows), as_distribution(human)).sum(1)


def divergence(rows: Tensor, human: Tensor) -> Tensor:
    """The regularised form of the MIT/Tübingen benchmark, in nats."""
    model, human = as_distribution(rows), as_distribution(human)
    if model.requires_grad:
        # Zeros stay zeros, but lose their slope of 1 / EPS, which would drown all others.
        model = torch.where(model > 0, model, model * (EPS * rows.shape[1] / _FAINT))
    return (human / model.add_(EPS)).add_(EPS).log_().mul_(human).sum(1)
