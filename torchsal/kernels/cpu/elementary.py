"""Float32 elementary functions in plain arithmetic, which vectorises where libm calls do not."""

import numpy as np
from numpy import float32, int32

from torchsal.kernels.cpu.runtime import inline


@inline
def _exp2_parts(x: float32) -> tuple[float32, float32]:
    """A power of two and a small share, such that 2^x = power · (1 + share)."""
    whole = np.rint(x)
    f = x - whole
    series = float32(1.3381e-3) * f + float32(9.6713e-3)
    series = (series * f + float32(5.55036e-2)) * f + float32(0.24022223)
    return int32((127 + int32(whole)) << 23).view(float32), (series * f + float32(0.69314718)) * f


@inline
def exp(x: float32) -> float32:
    """e^x with a relative error of 2e-6, for x within ±30. Other x count as those bounds, so
    that a product of a few results is neither infinite nor subnormal."""
    x = float32(-30) if x < float32(-30) else x
    x = float32(30) if x > float32(30) else x
    power, share = _exp2_parts(x * float32(1.442695041))
    return power + power * share


@inline
def one_minus_exp2(x: float32) -> float32:
    """1 - 2^-x for x >= 0, with a relative error of 1e-6 however small x is."""
    power, share = _exp2_parts(-x if x < float32(30) else float32(-30))
    return (float32(1) - power) - power * share


@inline
def inverse_root(x: float32, n: int) -> float32:
    """x^(-1/n) for x > 0 and n of 3 or 5: a guess from the bits, then Newton's method."""
    bits = float32(float32(x).view(int32))
    y = int32(float32(1064.9e6 * (1 + 1 / n)) - bits * float32(1 / n)).view(float32)
    for _ in range(3):
        square = y * y
        power = square * y if n == 3 else square * square * y
        y += y * (float32(1) - x * power) * float32(1 / n)
    return y
