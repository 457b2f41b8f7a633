"""Krylov methods on XᵀX, which read X once a step and never form it."""

from functools import cache

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.cutting import cut_and_center, patch_layout
from torchsal.kernels.cpu.products import dot
from torchsal.kernels.cpu.runtime import in_turns, inline, jit
from torchsal.kernels.cpu.vectors import WIDTH, load, load_first, scratch, spread, store
from torchsal.kernels.tolerances import (
    BREAKDOWN,
    ENTRY_FLOOR,
    RELATIVE_FLOOR,
    RESIDUAL,
    SMALLEST_ENERGY,
    SOLVED,
    TIE,
    most_lanczos_steps,
)

_LARGE = 2**16  # entries; a step over so many costs more than a look at the convergence


@inline
def _dot(a: ndarray, b: ndarray) -> float32:
    total = spread(0)
    for i in range(0, len(a), WIDTH):
        total += load(a, i) * load(b, i)
    return float32(sum(total))


@inline
def _add_scaled(total: ndarray, scale: float32, values: ndarray) -> None:
    for i in range(0, len(total), WIDTH):
        store(total, i, load(total, i) + scale * load(values, i))


@inline
def _pad(values: ndarray, out: ndarray) -> None:
    for i in range(0, len(values), WIDTH):
        store(out, i, load_first(values, i, len(values) - i))


@jit
def _multiply(rows: ndarray, q: ndarray, upwards: bool, projections: ndarray, w: ndarray) -> None:
    """projections = X q and w = Xᵀ X q. Turn about, as the rows read last are still in the cache.

    While four rows arrive and are projected, the four before them are added.
    """
    (length, width), groups = rows.shape, (len(rows) + 3) // 4
    w[:] = 0
    e = f = g = h = length - 1 if upwards else 0
    pe = pf = pg = ph = float32(0)
    for step in range(groups + 1):
        group = min(step, groups - 1)
        a = 4 * (groups - 1 - group if upwards else group)
        b, c, d = min(a + 1, length - 1), min(a + 2, length - 1), min(a + 3, length - 1)
        ta = tb = tc = td = spread(0)
        for i in range(0, width, WIDTH):
            axis, left = load(q, i), width - i
            ta += load_first(rows, (a, i), left) * axis
            tb += load_first(rows, (b, i), left) * axis
            tc += load_first(rows, (c, i), left) * axis
            td += load_first(rows, (d, i), left) * axis
            total = load(w, i) + pe * load_first(rows, (e, i), left)
            total += pf * load_first(rows, (f, i), left)
            total += pg * load_first(rows, (g, i), left)
            store(w, i, total + ph * load_first(rows, (h, i), left))
        pe, pf, pg, ph = float32(sum(ta)), float32(sum(tb)), float32(sum(tc)), float32(sum(td))
        projections[d], projections[c], projections[b], projections[a] = ph, pg, pf, pe
        pf, pg, ph = pf * float32(b > a), pg * float32(c > b), ph * float32(d > c)
        e, f, g, h = a, b, c, d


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
    basis, projections = scratch(most + 1, width), scratch(most, length)
    alpha, beta, vectors = np.zeros(most), np.zeros(most + 1), np.empty((most, count))
    _pad(first, basis[0])
    for image in range(start, stop):
        trace = 0.0
        for steps in range(1, most + 1):
            w, projected = basis[steps], projections[steps - 1]
            projected[length:] = 0
            _multiply(batch[image], basis[steps - 1], steps % 2 == 1, projected, w)
            alpha[steps - 1] = _dot(projected, projected)
            trace += alpha[steps - 1]
            # Twice, so that the basis stays orthogonal where w is mostly rounding error.
            for j in range(2 * steps):
                q = basis[steps - 1 - j % steps]
                _add_scaled(w, -_dot(q, w), q)
            beta[steps] = norm = np.sqrt(_dot(w, w))
            exhausted = steps == most or not norm > BREAKDOWN * trace + 1e-15
            due = steps >= 2 * count + 2 and (steps % 2 == 0 or length * width > _LARGE)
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


@jit
def _scale(batch: ndarray, width: int, whiten: bool) -> None:
    """Turn (B, count, L) components into features."""
    for components in batch:
        floor = ENTRY_FLOOR * components.shape[1] * width
        floor += RELATIVE_FLOOR * dot(components[0], components[0])
        for values in components:
            energy = dot(values, values)
            gain = float32(0 if not energy > floor else 1 / np.sqrt(energy) if whiten else 1)
            for i in range(len(values)):
                values[i] *= gain


@inline
def _remove(axes: ndarray, vector: ndarray) -> None:
    for axis in range(len(axes)):
        _add_scaled(vector, -_dot(axes[axis], vector), axes[axis])


@jit
def _conjugate_gradients(
    start: int,
    stop: int,
    batch: ndarray,
    leading: ndarray,
    energies: ndarray,
    sources: ndarray,
    most: int,
    out: ndarray,
) -> None:
    count, width = leading.shape[1:]
    axes, work, projections = scratch(count, width), scratch(4, width), scratch(1, batch.shape[1])
    solution, residual, direction, w = work[0], work[1], work[2], work[3]
    for item in range(start, stop):
        image, k = divmod(item, count)
        for axis in range(count):
            _pad(leading[image, axis], axes[axis])
        _pad(sources[image, k], residual)
        solution[:], direction[:] = 0, 0
        size = first_size = _dot(residual, residual)
        keep = float32(0)
        for step in range(most):
            if not size > SOLVED**2 * first_size:
                break
            for i in range(0, width, WIDTH):
                store(direction, i, load(residual, i) + keep * load(direction, i))
            _multiply(batch[image], direction, step % 2 == 1, projections[0], w)
            _remove(axes, w)
            for i in range(0, width, WIDTH):
                store(w, i, load(direction, i) - load(w, i) / energies[image, k, 0])
            curvature = _dot(direction, w)
            if not curvature > TIE * _dot(direction, direction):
                break
            _add_scaled(solution, size / curvature, direction)
            _add_scaled(residual, -size / curvature, w)
            size, earlier = _dot(residual, residual), size
            keep = size / earlier
        for i in range(width):
            out[image, k, i] = solution[i]


@cache
def _start(width: int) -> ndarray:
    """A fixed unit vector with a part along every axis that a matrix may have."""
    vector = np.random.default_rng(0).standard_normal(width, float32)
    return vector / np.linalg.norm(vector)


def leading_components(rows: Tensor, count: int) -> Tensor:
    batch, length, width = rows.shape
    out = rows.new_zeros(batch, count, length)
    first, most = _start(width), most_lanczos_steps(length, width, count)
    in_turns(_lanczos, batch, 1, rows, first, most, out)
    return out.mT


def patch_features(planes: Tensor, size: int, count: int, whiten: bool) -> Tensor:
    (corners, runs), width = patch_layout(*planes.shape[1:], size), planes.shape[1] * size * size
    count = min(count, len(corners), width)
    first, most = _start(width), most_lanczos_steps(len(corners), width, count)

    def project(start: int, stop: int, images: ndarray, out: ndarray) -> None:
        batch = stop - start
        patches = np.empty((batch, len(corners), width), float32)
        cut_and_center(0, batch, images[start:stop], corners, runs, patches.reshape(batch, -1))
        _lanczos(0, batch, patches, first, most, out[start:stop])
        _scale(out[start:stop], width, whiten)

    out = planes.new_zeros(len(planes), count, len(corners))
    in_turns(project, len(planes), 1, planes.flatten(1), out)
    return out.mT


def resolve_beyond(rows: Tensor, axes: Tensor, energies: Tensor, sources: Tensor) -> Tensor:
    (batch, length, width), count = rows.shape, axes.shape[1]
    out, most = rows.new_empty(sources.shape), most_lanczos_steps(length, width, count)
    in_turns(_conjugate_gradients, batch * count, count, rows, axes, energies, sources, most, out)
    return out
