"""Krylov methods on XᵀX: one program for each iteration, and no host in the loop."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.tolerances import (
    BREAKDOWN,
    RESIDUAL,
    SMALLEST_ENERGY,
    SOLVED,
    TIE,
    most_lanczos_steps,
)

_TILE = 2**14  # values of X in registers at a time; the fastest on an H100, with eight warps


@triton.jit
def _overlaps(
    rows: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    q: tl.tensor,
    projections: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Xᵀ X q and |X q|², storing X q unless `projections` is None."""
    i = tl.arange(0, WIDTH)[None, :]
    total, energy = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS,), tl.float32)
    for first in range(0, length, ROWS):
        j = first + tl.arange(0, ROWS)
        tile = tl.load(rows + (j[:, None] * width + i), (j[:, None] < length) & (i < width), 0.0)
        products = tl.sum(tile * q[None, :], 1)
        if projections is not None:
            tl.store(projections + j, products, j < length)
        total += products[:, None] * tile
        energy += products * products
    return tl.sum(total, 0), tl.sum(energy)


@triton.jit
def _ritz_values(
    alpha: tl.tensor, beta: tl.tensor, steps: tl.tensor, trace: tl.tensor, COUNT: tl.constexpr
) -> tl.tensor:
    """Multisection: the positive pivots of T - t count the eigenvalues above t."""
    k, cuts = tl.arange(0, COUNT)[:, None], tl.arange(1, 33)[None, :]
    values, width = tl.zeros((COUNT,), tl.float64), trace.to(tl.float64)
    for _ in range(10):
        width /= 32
        trials = values[:, None] + width * cuts
        pivots, above = tl.full((COUNT, 32), 1, tl.float64), tl.zeros((COUNT, 32), tl.int32)
        for j in range(steps):
            coupling = tl.load(beta + j).to(tl.float64)
            pivots = tl.load(alpha + j) - trials - coupling * coupling / pivots
            above += (pivots > 0).to(tl.int32)
        values += width * tl.sum((above > k).to(tl.int32), 1)
    return values


@triton.jit
def _ritz_vectors(
    alpha: tl.tensor,
    beta: tl.tensor,
    steps: tl.tensor,
    values: tl.tensor,
    ratios: tl.tensor,
    COUNT: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Store the ratio of each entry to the one above it. Returns the first and last entries."""
    k = tl.arange(0, COUNT)
    ratio, last = tl.zeros((COUNT,), tl.float64), tl.full((COUNT,), 1, tl.float64)
    norm = tl.full((COUNT,), 1, tl.float64)
    for done in range(1, steps):
        j = steps - done
        pivot = values - tl.load(alpha + j) - tl.load(beta + j + 1) * ratio
        ratio = tl.load(beta + j) / tl.where(pivot == 0, 1e-20, pivot)
        tl.store(ratios + j * COUNT + k, ratio)
        norm, last = 1 + ratio * ratio * norm, last * ratio
    first = tl.where(k < steps, 1 / tl.sqrt(norm), 0.0)
    return first, first * last


@triton.jit(do_not_specialize=["length", "count", "most"])
def _lanczos(
    rows: tl.tensor,
    basis: tl.tensor,
    projections: tl.tensor,
    small: tl.tensor,
    out: tl.tensor,
    length: int,
    width: int,
    count: int,
    most: int,
    RESIDUAL: tl.constexpr,
    SMALLEST_ENERGY: tl.constexpr,
    BREAKDOWN: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COUNT: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> None:
    width = width // ALIGNMENT * ALIGNMENT  # tells the compiler that it may load 16 bytes at once
    image = tl.program_id(0).to(tl.int64)
    rows += image * length * width
    basis += image * most * width
    projections += image * most * length
    alpha = small + image * (COUNT + 2) * (most + 1)
    beta, ratios = alpha + most + 1, alpha + 2 * (most + 1)
    i, k = tl.arange(0, WIDTH), tl.arange(0, COUNT)
    q = tl.where(i < width, tl.rand(0, i) - 0.5, 0.0)  # has a part along every axis
    q /= tl.sqrt(tl.sum(q * q))
    tl.store(beta, 0.0)
    entries = tl.zeros((COUNT,), tl.float64)
    steps, trace, running = 0, 0.0, True
    while running:
        tl.store(basis + steps * width + i, q, i < width)
        w, energy = _overlaps(rows, length, width, q, projections + steps * length, ROWS, WIDTH)
        tl.store(alpha + steps, energy)
        trace += energy
        steps += 1
        tl.debug_barrier()
        # Twice, so that the basis stays orthogonal where w is mostly rounding error.
        for _ in range(2):
            known, _energy = _overlaps(basis, steps, width, w, None, ROWS, WIDTH)
            w -= known
        norm = tl.sqrt(tl.sum(w * w))
        tl.store(beta + steps, norm)
        tl.debug_barrier()
        running = (steps < most) & (norm > BREAKDOWN * trace + 1e-15)
        if (not running) | ((steps >= 2 * count + 4) & (steps % 2 == 0)):
            values = _ritz_values(alpha, beta, steps, trace, COUNT)
            entries, last = _ritz_vectors(alpha, beta, steps, values, ratios, COUNT)
            allowed = RESIDUAL * tl.maximum(values, SMALLEST_ENERGY * tl.max(values))
            running &= tl.sum(((k < count) & (norm * tl.abs(last) > allowed)).to(tl.int32)) > 0
        q = w / tl.maximum(norm, 1e-15)
    tl.debug_barrier()
    for first in range(0, length, 256):
        at = first + tl.arange(0, 256)
        entry, total = entries, tl.zeros((256, COUNT), tl.float32)
        for j in range(steps):
            entry *= tl.load(ratios + j * COUNT + k, j > 0, 1.0)
            products = tl.load(projections + j * length + at, at < length, 0.0)
            total += products[:, None] * entry.to(tl.float32)[None, :]
        inside = (at[:, None] < length) & (k[None, :] < count)
        tl.store(out + (image * length + at[:, None]) * count + k[None, :], total, inside)


@triton.jit(do_not_specialize=["length", "count", "most"])
def _conjugate_gradients(
    rows: tl.tensor,
    axes: tl.tensor,
    energies: tl.tensor,
    sources: tl.tensor,
    out: tl.tensor,
    length: int,
    width: int,
    count: int,
    most: int,
    SOLVED: tl.constexpr,
    TIE: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> None:
    width = width // ALIGNMENT * ALIGNMENT
    system, i = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    rows += system // count * length * width
    axes += system // count * count * width
    energy = tl.load(energies + system)
    residual = tl.load(sources + system * width + i, i < width, 0.0)
    solution, direction = tl.zeros((WIDTH,), tl.float32), residual
    size = tl.sum(residual * residual)
    goal = SOLVED * SOLVED * size
    steps, running = 0, size > goal
    while running:
        w, _energy = _overlaps(rows, length, width, direction, None, ROWS, WIDTH)
        known, _energy = _overlaps(axes, count, width, w, None, ROWS, WIDTH)
        w = direction - (w - known) / energy
        curvature = tl.sum(direction * w)
        running = curvature > TIE * tl.sum(direction * direction)
        step = tl.where(running, size / tl.where(running, curvature, 1.0), 0.0)
        solution += step * direction
        residual -= step * w
        new_size = tl.sum(residual * residual)
        direction = residual + new_size / size * direction
        size, steps = new_size, steps + 1
        running &= (size > goal) & (steps < most)
    tl.store(out + system * width + i, solution, i < width)


def _tile(width: int) -> tuple[int, int]:
    padded = max(128, triton.next_power_of_2(width))
    return _TILE // padded, padded


def leading_components(rows: Tensor, count: int) -> Tensor:
    batch, length, width = rows.shape
    if width > _TILE or count > 64:
        return NotImplemented
    most = most_lanczos_steps(length, width, count)
    padded_count = max(4, triton.next_power_of_2(count))
    out = rows.new_empty(batch, length, count)
    scratch = (
        rows.new_empty(batch, most, width),
        rows.new_empty(batch, most, length),
        rows.new_empty(batch, padded_count + 2, most + 1),
    )
    limits = RESIDUAL, SMALLEST_ENERGY, BREAKDOWN
    shape = *_tile(width), padded_count
    _lanczos[(batch,)](
        rows.contiguous(),
        *scratch,
        out,
        length,
        width,
        count,
        most,
        *limits,
        *shape,
        math.gcd(width, 4),
        num_warps=8,
    )
    return out


def resolve_beyond(rows: Tensor, axes: Tensor, energies: Tensor, sources: Tensor) -> Tensor:
    (batch, length, width), count = rows.shape, axes.shape[1]
    if width > _TILE:
        return NotImplemented
    tensors = (x.contiguous() for x in (rows, axes, energies, sources))
    out, most = rows.new_empty(sources.shape), most_lanczos_steps(length, width, count)
    settings = length, width, count, most, SOLVED, TIE, *_tile(width), math.gcd(width, 4)
    _conjugate_gradients[(batch * count,)](*tensors, out, *settings, num_warps=8)
    return out


def _system(device: str) -> tuple[Tensor, ...]:
    rows, sources = noise(device, 2, 10, 300) - 0.5, noise(device, 2, 3, 300)
    return rows, torch.zeros_like(sources), 500 + noise(device, 2, 3, 1), sources


TRIALS = {
    leading_components: lambda device: (noise(device, 2, 10, 300), 3),
    resolve_beyond: _system,
}
