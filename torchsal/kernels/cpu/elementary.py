"""Float32 elementary functions in plain arithmetic, which vectorises where libm calls do not."""

import numpy as np
from numpy import float32, int32

from torchsal.kernels.cpu.runtime import inline


@inline
def one_minus_exp2(x: float32) -> float32:
    """1 - 2^-x for x >= 0, with a relative error of 1e-6 however small x is."""
    x = x if x < float32(30) else float32(30)
    whole = np.rint(x)
    f = whole - x
    series = float32(1.3381e-3) * f + float32(9.6713e-3)
    series = (series * f + float32(5.55036e-2)) * f + float32(0.24022223)
    series = (series * f + float32(0.69314718)) * f
    scale = int32((127 - int32(whole)) << 23).view(float32)
    return (float32(1) - scale) - scale * series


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
