"""The inner loop of filtering and resampling."""

from numpy import float32, ndarray, uint64

from torchsal.kernels.cpu.runtime import inline


@inline
def mix_rows(
    source: ndarray, starts: ndarray, weights: ndarray, out: ndarray, at: int, length: int
) -> None:
    """out[at + x] = the sum over k of weights[k] * source[starts[k] + x], four terms a pass."""
    last, zero = len(weights) - 1, float32(0)
    for k in range(0, len(weights), 4):
        a, b = uint64(starts[k]), uint64(starts[min(k + 1, last)])
        c, d = uint64(starts[min(k + 2, last)]), uint64(starts[min(k + 3, last)])
        wa, wb = weights[k], weights[k + 1] if k + 1 <= last else zero
        wc, wd = (
            weights[k + 2] if k + 2 <= last else zero,
            weights[k + 3] if k + 3 <= last else zero,
        )
        for x in range(uint64(length)):
            total = wa * float32(source[a + x]) + wb * float32(source[b + x])
            total += wc * float32(source[c + x]) + wd * float32(source[d + x])
            out[uint64(at) + x] = total + out[uint64(at) + x] if k else total
