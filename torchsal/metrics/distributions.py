"""Metrics that compare a map with the human fixation density, as pysaliency defines them."""

import math

import torch
from torch import Tensor

from torchsal.metrics.inputs import EPS


def standardize(rows: Tensor) -> Tensor:
    """Zero mean and unit deviation; a constant row becomes zeros."""
    centered = rows - rows[:, :1]  # exact for a constant row, whose mean would be rounded
    centered -= centered.mean(1, keepdim=True)
    deviation = centered.norm(dim=1, keepdim=True) / math.sqrt(rows.shape[1])
    return centered.div_(torch.where(deviation > 0, deviation, 1))


def as_distribution(rows: Tensor) -> Tensor:
    """Scale to sum 1, lifting a negative minimum to zero; a row of zeros becomes uniform."""
    rows = rows - rows.amin(1, keepdim=True).clamp(max=0)
    rows += rows.sum(1, keepdim=True) == 0
    return rows.div_(rows.sum(1, keepdim=True))


def correlation(rows: Tensor, human: Tensor) -> Tensor:
    return standardize(rows).mul_(standardize(human)).mean(1)


def similarity(rows: Tensor, human: Tensor) -> Tensor:
    return torch.minimum(as_distribution(rows), as_distribution(human)).sum(1)


def divergence(rows: Tensor, human: Tensor) -> Tensor:
    """The regularised form of the MIT/Tübingen benchmark, in nats."""
    human = as_distribution(human)
    return (human / as_distribution(rows).add_(EPS)).add_(EPS).log_().mul_(human).sum(1)
