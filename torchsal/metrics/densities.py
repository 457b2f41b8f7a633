"""Metrics that compare a map with the human fixation density."""

import torch
from torch import Tensor

from torchsal.metrics.inputs import flattened, once
from torchsal.ops.distributions import correlation, divergence, scalings, similarity


class Scaled:
    """Maps `(..., 1, H, W)` as float rows, with the scalings that metrics share."""

    def __init__(self, maps: Tensor) -> None:
        rows = flattened(maps)
        self.rows = rows if rows.dtype == torch.float64 else rows.float()

    @property
    def stretch(self) -> Tensor:
        return self._scalings[0]

    @property
    def standard(self) -> Tensor:
        return self._scalings[1]

    @property
    def normal(self) -> Tensor:
        return self._scalings[2]

    @once
    def _scalings(self) -> tuple[Tensor, Tensor, Tensor]:
        return scalings(self.rows)


def cc(maps: Scaled, human: Scaled) -> Tensor:
    return correlation(maps.rows, human.rows, maps.standard, human.standard)


def sim(maps: Scaled, human: Scaled) -> Tensor:
    return similarity(maps.rows, human.rows, maps.normal, human.normal)


def kl(maps: Scaled, human: Scaled) -> Tensor:
    return divergence(maps.rows, human.rows, maps.normal, human.normal)
