"""Descriptions of linear filters, which the ops and their kernels share."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

# reflect: c b | a b c      symmetric: b a | a b c      replicate: a a | a b c
Border = Literal["reflect", "symmetric", "replicate", "zeros"]
Interpolation = Literal["bilinear", "bicubic"]


class Filter(NamedTuple):
    """out[i] = sum over k of taps[k] * x[i + start + k * dilation]."""

    taps: tuple[float, ...]
    start: int
    dilation: int = 1

    @classmethod
    def centered(cls, taps: Sequence[float]) -> "Filter":
        """The filter whose middle tap (the earlier of two) lies on the output pixel."""
        return cls(tuple(taps), -((len(taps) - 1) // 2))

    @classmethod
    def gaussian(cls, size: int, sigma: float) -> "Filter":
        """A Gaussian sampled at `size` pixels, with sum 1."""
        taps = [math.exp(-0.5 * ((k - (size - 1) / 2) / sigma) ** 2) for k in range(size)]
        return cls.centered([tap / sum(taps) for tap in taps])

    @property
    def span(self) -> int:
        """The distance from the first tap to the last."""
        return (len(self.taps) - 1) * self.dilation


def resampling_taps(
    size: int, new_size: int, step: float, mode: Interpolation, device: torch.device
) -> tuple[Tensor, Tensor]:
    """(new_size, taps) consecutive indices and float64 weights, for pixels that lie `step` apart.

    The kernel widens with the step, as `F.interpolate`'s does with `antialias=True`.
    """
    widening = max(step, 1)
    reach = widening * (2 if mode == "bicubic" else 1)
    count = min(size, math.ceil(2 * reach))
    centers = (torch.arange(new_size, dtype=torch.float64, device=device) + 0.5) * step
    centers = centers.clamp_max(size)[:, None]
    index = (centers - reach + 0.5).floor().clamp(0, size - count).long()
    index = index + torch.arange(count, device=device)
    x = (index + 0.5 - centers).abs() / widening
    weights = (1 - x).relu()
    if mode == "bicubic":
        far = -0.5 * (x - 1) * (2 - x).relu().square()
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, far)
    return index, weights / weights.sum(1, keepdim=True)
