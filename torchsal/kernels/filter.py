"""Descriptions of linear filters, which the ops and their kernels share."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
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

    @property
    def margins(self) -> tuple[int, int]:
        """How far it reaches before the first pixel, and after the last."""
        return max(0, -self.start), max(0, self.start + self.span)

    def sources(self, size: int, border: Border) -> np.ndarray | None:
        """Where each position of a padded axis takes its value from; -1 for a zero.

        None if the taps all lie to one side of the output pixel.
        """
        if sum(self.margins) != self.span:
            return None
        if border == "zeros":
            return np.pad(np.arange(size), self.margins, constant_values=-1)
        return np.pad(np.arange(size), self.margins, "edge" if border == "replicate" else border)

    def reversed(self) -> "Filter":
        """The transpose, away from the borders."""
        return Filter(self.taps[::-1], -self.start - self.span, self.dilation)


class Axis(NamedTuple):
    """One side of a resampling, whose new pixels lie `step` old ones apart.

    The kernel widens with the step, as `F.interpolate`'s does with `antialias=True`.
    """

    size: int
    new_size: int
    step: float
    mode: Interpolation

    @property
    def reach(self) -> float:
        """The kernel's radius, in old pixels."""
        return max(self.step, 1) * (2 if self.mode == "bicubic" else 1)

    def taps(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """(new_size, taps) consecutive indices, and weights in the dtype of `like`."""
        count = min(self.size, math.ceil(2 * self.reach))
        steps = torch.arange(self.new_size, dtype=like.dtype, device=like.device) + 0.5
        centers = (steps * self.step).clamp_max(self.size)[:, None]
        index = (centers - self.reach + 0.5).floor().clamp(0, self.size - count).long()
        index = index + torch.arange(count, device=like.device)
        x = (index - centers + 0.5).abs() / max(self.step, 1)
        weights = (1 - x).relu()
        if self.mode == "bicubic":
            far = -0.5 * (x - 1) * (2 - x).relu().square()
            weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, far)
        return index, weights / weights.sum(1, keepdim=True)


def resampling_axes(
    planes: Tensor, size: Sequence[int], mode: Interpolation, magnification: int | None
) -> list[Axis]:
    """Down and across, for the arguments of the op `resample`."""
    return [
        Axis(old, new, 1 / magnification if magnification else old / new, mode)
        for old, new in zip(planes.shape[-2:], size, strict=True)
    ]
