"""Leading components by Lanczos iteration on XᵀX, which reads X once a step and never forms it."""

from functools import cache

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.tolerances import (
    BREAKDOWN,
    RESIDUAL,
    SMALLEST_ENERGY,
    most_lanczos_steps,
)


@inline
def _dot(a: ndarray, b: ndarray) -> float32:
    total = float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inline
def _multiply(rows: ndarray, q: ndarray, projections: ndarray, w: ndarray) -> None:
    """projections = X q and w = Xᵀ X q, four rows at a time."""
    last = len(rows) - 1
    w[:] = 0
    for a in range(0, len(rows), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        pa = pb = pc = pd = float32(0)
        for i in range(len(q)):
            pa += rows[a, i] * q[i]
            pb += rows[b, i] * q[i]
            pc += rows[c, i] * q[i]
            pd += rows[d, i] * q[i]
        projections[a], projections[b], projections[c], projections[d] = pa, pb, pc, pd
        pb, pc, pd = pb * float32(b > a), pc * float32(c > b), pd * float32(d > c)
        for i in range(len(q)):
            w[i] += pa * rows[a, i] + pb * rows[b, i] + pc * rows[c, i] + pd * rows[d, i]


@inline
def _ritz_pairs(alpha: ndarray, beta: ndarray, steps: int, trace: float, vectors: ndarray) -> bool:
    """Fill `vectors` with the tridiagonal matrix's leading eigenvectors; have they converged?"""
    count = vectors.shape[1]
    values, pivots, above = np.zeros(count), np.empty(count), np.empty(count)
    # Bisection: the positive pivots of T - t count the eigenvalues above t.
    width = 2 * trace
    for _ in range(51):
        width /= 2
        pivots[:], above[:] = 1, 0
        for j in range(steps):
            for k in range(count):
                pivots[k] = alpha[j] - (values[k] + width) - beta[j] * beta[j] / pivots[k]
                above[k] += pivots[k] > 0
        for k in range(count):
            values[k] += width * (above[k] > k)
    converged = True
    for k in range(count):
        # Eliminating from the bottom gives the ratio of each entry to the one above it.
        ratio = 0.0
        for j in range(steps - 1, 0, -1):
            pivot = values[k] - alpha[j] - beta[j + 1] * ratio
            vectors[j, k] = ratio = beta[j] / (pivot if pivot else width)
        vectors[0, k] = norm = 1.0
        for j in range(1, steps):
            vectors[j, k] *= vectors[j - 1, k]
            norm += vectors[j, k] * vectors[j, k]
        for j in range(steps):
            vectors[j, k] *= (k < steps) / np.sqrt(norm)
        residual = beta[steps] * abs(vectors[steps - 1, k])
        converged &= residual <= RESIDUAL * max(values[k], SMALLEST_ENERGY * values[0])
    return converged


@jit
def _lanczos(
    start: int, stop: int, batch: ndarray, first: ndarray, most: int, out: ndarray
) -> None:
    (length, width), count = batch.shape[1:], out.shape[1]
    basis, projections = np.empty((most + 1, width), float32), np.empty((most, length), float32)
    alpha, beta, vectors = np.zeros(most), np.zeros(most + 1), np.empty((most, count))
    for i in range(width):
        basis[0, i] = first[i]
    for image in range(start, stop):
        trace = 0.0
        for steps in range(1, most + 1):
            w = basis[steps]
            _multiply(batch[image], basis[steps - 1], projections[steps - 1], w)
            alpha[steps - 1] = _dot(projections[steps - 1], projections[steps - 1])
            trace += alpha[steps - 1]
            # Twice, so that the basis stays orthogonal where w is mostly rounding error.
            for j in range(2 * steps):
                q = basis[steps - 1 - j % steps]
                overlap = _dot(q, w)
                for i in range(width):
                    w[i] -= overlap * q[i]
            beta[steps] = norm = np.sqrt(_dot(w, w))
            exhausted = steps == most or not norm > BREAKDOWN * trace + 1e-15
            due = steps >= 2 * count + 4 and steps % 2 == 0
            if (exhausted or due) and (
                _ritz_pairs(alpha, beta, steps, trace, vectors) or exhausted
            ):
                break
            for i in range(width):
                w[i] /= norm
        for k in range(count):
            for j in range(steps):
                for i in range(length):
                    out[image, k, i] += float32(vectors[j, k]) * projections[j, i]


@cache
def _start(width: int) -> ndarray:
    """A fixed unit vector with a part along every axis that a matrix may have."""
    vector = np.random.default_rng(0).standard_normal(width, float32)
    return vector / np.linalg.norm(vector)


def leading_components(rows: Tensor, count: int) -> Tensor:
    batch, length, width = rows.shape
    out = rows.new_zeros(batch, count, length)
    first, most = _start(width), most_lanczos_steps(length, width, count)
    parallel(_lanczos, batch, rows, first, most, out)
    return out.mT
