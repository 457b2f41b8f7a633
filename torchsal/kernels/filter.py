"""The description of a linear filter, which the op and its kernels share."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

# reflect: c b | a b c      symmetric: b a | a b c      replicate: a a | a b c
Border = Literal["reflect", "symmetric", "replicate", "zeros"]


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
