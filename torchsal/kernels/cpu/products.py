"""Products of short vectors and small matrices, for which a call to BLAS costs too much."""

from numpy import float32, ndarray

from torchsal.kernels.cpu.runtime import inline
from torchsal.kernels.cpu.vectors import WIDTH, load, spread, store


@inline
def dot(first: ndarray, second: ndarray) -> float32:
    total = float32(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@inline
def multiply(rows: ndarray, matrix: ndarray, out: ndarray) -> None:
    """out = rows @ matrix, for a matrix of at least `WIDTH` columns."""
    (depth, columns), last = matrix.shape, len(rows) - 1
    # Four rows share each load. Where they or a vector do not fit, some work is done twice.
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for first in range(0, columns, WIDTH):
            at = min(first, columns - WIDTH)
            ta = tb = tc = td = spread(0)
            for k in range(depth):
                entries = load(matrix, (k, at))
                ta, tb = ta + rows[a, k] * entries, tb + rows[b, k] * entries
                tc, td = tc + rows[c, k] * entries, td + rows[d, k] * entries
            store(out, (a, at), ta)
            store(out, (b, at), tb)
            store(out, (c, at), tc)
            store(out, (d, at), td)
