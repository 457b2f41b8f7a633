"""Graphs over a few hundred points."""

import math
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import Trial, noise
from torchsal.kernels.figure import LEAST_SQUARED_STEP

_TILE = _NODES = 32
_LARGEST_BLOCK = 64  # of nodes whose matrix stays in registers
_LEAST_SQUARED_STEP = tl.constexpr(LEAST_SQUARED_STEP)


@triton.jit
def _squared_distances(
    points: tl.tensor, dimensions: int, count: int, own: tl.tensor, other: tl.tensor
) -> tl.tensor:
    """Between two sets of indices into (D, N) points, which broadcast."""
    total = tl.zeros((own + other).shape, tl.float32)
    for d in tl.range(dimensions, loop_unroll_factor=4):
        step = tl.load(points + d * count + own) - tl.load(points + d * count + other)
        total += step * step
    return total


@triton.jit
def _likeness(
    points: tl.tensor, out: tl.tensor, dimensions: int, count: int, TILE: tl.constexpr
) -> None:
    tiles = tl.cdiv(count, TILE)
    image, tile = (tl.program_id(0) // (tiles * tiles)).to(tl.int64), tl.program_id(0)
    rows = tile // tiles % tiles * TILE + tl.arange(0, TILE)[:, None]
    columns = tile % tiles * TILE + tl.arange(0, TILE)[None, :]
    points += image * dimensions * count
    distances = _squared_distances(points, dimensions, count, rows % count, columns % count)
    inside = (rows < count) & (columns < count)
    tl.store(out + (image * count + rows) * count + columns, tl.exp(-distances), inside)


@triton.jit
def _windows(
    grid: int, WINDOW: tl.constexpr, SIZE: tl.constexpr, NODES: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """This program's image and nodes; and for their links, the ends, the places in the batch's
    links, which of those places exist, and which lead to another node."""
    count = grid * grid
    blocks = tl.cdiv(count, NODES)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    own = tl.program_id(0) % blocks * NODES + tl.arange(0, NODES)[None, :]
    k = tl.arange(0, SIZE)[:, None]
    row, column = own // grid + k // WINDOW - WINDOW // 2, own % grid + k % WINDOW - WINDOW // 2
    other, exists = row * grid + column, (own < count) & (k < WINDOW * WINDOW)
    leads = exists & (row >= 0) & (row < grid) & (column >= 0) & (column < grid) & (other != own)
    places = (image * WINDOW * WINDOW + k) * count + own
    return image, own, tl.where(leads, other, 0), places, exists, leads


@triton.jit
def _bare_links(
    positions: tl.tensor,
    surface: tl.tensor,
    areas: tl.tensor,
    out: tl.tensor,
    totals: tl.tensor,
    least: float,
    dimensions: int,
    grid: int,
    WINDOW: tl.constexpr,
    SIZE: tl.constexpr,
    NODES: tl.constexpr,
) -> None:
    image, nodes, other, places, exists, leads = _windows(grid, WINDOW, SIZE, NODES)
    count = grid * grid
    own = nodes % count
    remoteness = count * _squared_distances(positions + image * 2 * count, 2, count, own, other) + 1
    surface += image * dimensions * count
    contrast = _squared_distances(surface, dimensions, count, own, other) + _LEAST_SQUARED_STEP
    sizes = tl.sqrt(tl.load(areas + image * count + own) * tl.load(areas + image * count + other))
    links = sizes * (tl.exp(-tl.sqrt(contrast)) + least) / (remoteness * remoteness * remoteness)
    links = tl.where(leads, links, 0.0)
    tl.store(out + places, links, exists)
    tl.store(totals + image * count + nodes, tl.sum(links, 0, keep_dims=True), nodes < count)


@triton.jit
def _balance(
    links: tl.tensor,
    totals: tl.tensor,
    grid: int,
    WINDOW: tl.constexpr,
    SIZE: tl.constexpr,
    NODES: tl.constexpr,
) -> None:
    image, own, other, places, _exists, leads = _windows(grid, WINDOW, SIZE, NODES)
    totals += image * grid * grid
    both = tl.load(totals + own, own < grid * grid, 1.0) * tl.load(totals + other)
    tl.store(links + places, tl.load(links + places, leads, 0.0) / tl.sqrt(tl.sqrt(both)), leads)


@triton.jit
def _between(
    links: tl.tensor, rows: tl.tensor, columns: tl.tensor, grid: int, WINDOW: tl.constexpr
) -> tl.tensor:
    """The links from some nodes to others. Nodes past the last have none."""
    down = columns[None, :] // grid - rows[:, None] // grid + WINDOW // 2
    across = columns[None, :] % grid - rows[:, None] % grid + WINDOW // 2
    count = grid * grid
    near = (down >= 0) & (down < WINDOW) & (across >= 0) & (across < WINDOW)
    real = (rows[:, None] < count) & (columns[None, :] < count)
    return tl.load(links + (down * WINDOW + across) * count + rows[:, None], near & real, 0.0)


@triton.jit
def _inverse(matrix: tl.tensor, length: int, BLOCK: tl.constexpr) -> tl.tensor:
    """Of the first `length` rows and columns of a positive definite matrix, by Gauss-Jordan."""
    i = tl.arange(0, BLOCK)
    for at in range(length):
        in_row, in_column = i[:, None] == at, i[None, :] == at
        row = tl.sum(tl.where(in_row, matrix, 0.0), 0, keep_dims=True)
        column = tl.sum(tl.where(in_column, matrix, 0.0), 1, keep_dims=True)
        row = tl.where(in_column, 1.0, row) / tl.sum(tl.where(in_column, row, 0.0))
        matrix = tl.where(in_row, row, tl.where(in_column, 0.0, matrix) - column * row)
    return matrix


@triton.jit
def _nodes_of(block: int, length: int, count: int, BLOCK: tl.constexpr) -> tl.tensor:
    """The indices of one block of `length` nodes, padded with some past the last."""
    i = tl.arange(0, BLOCK)
    return tl.where(i < length, block * length + i, count)


@triton.jit
def _load(matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, count: int) -> tl.tensor:
    real = (rows[:, None] < count) & (columns[None, :] < count)
    return tl.load(matrix + rows[:, None] * count + columns[None, :], real, 0.0)


@triton.jit
def _store(
    matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, count: int, values: tl.tensor
) -> None:
    real = (rows[:, None] < count) & (columns[None, :] < count)
    tl.store(matrix + rows[:, None] * count + columns[None, :], values, real)


@triton.jit
def _diffusion_matrix(
    links: tl.tensor,
    leaks: tl.tensor,
    out: tl.tensor,
    grid: int,
    WINDOW: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program an image. In blocks of as many rows as a link spans, the matrix is tridiagonal."""
    image, count, length = tl.program_id(0).to(tl.int64), grid * grid, WINDOW // 2 * grid
    links += image * WINDOW * WINDOW * count
    out += image * count * count
    i, k, blocks = tl.arange(0, BLOCK), tl.arange(0, SIZE)[:, None], tl.cdiv(count, length)
    # Eliminate each block. Its inverse, and what it takes from the next, wait in the result.
    handed = tl.zeros((BLOCK, BLOCK), tl.float32)
    for block in range(blocks):
        own, ahead = (
            _nodes_of(block, length, count, BLOCK),
            _nodes_of(block + 1, length, count, BLOCK),
        )
        real = (k < WINDOW * WINDOW) & (own[None, :] < count)
        totals = tl.sum(tl.load(links + k * count + own[None, :], real, 0.0), 0)
        totals += tl.load(leaks + image * count + own, own < count, 1.0)
        diagonal = tl.where(i[:, None] == i[None, :], totals[None, :], 0.0)
        inverse = _inverse(
            diagonal - _between(links, own, own, grid, WINDOW) - handed, length, BLOCK
        )
        shares = tl.dot(inverse, _between(links, own, ahead, grid, WINDOW), input_precision="ieee")
        handed = tl.dot(_between(links, ahead, own, grid, WINDOW), shares, input_precision="ieee")
        _store(out, own, own, count, inverse)
        _store(out, own, ahead, count, shares)
    # Right of the diagonal, each row of blocks is then those shares of the row below.
    for done in range(1, blocks):
        block = blocks - 1 - done
        own, ahead = (
            _nodes_of(block, length, count, BLOCK),
            _nodes_of(block + 1, length, count, BLOCK),
        )
        tl.debug_barrier()
        shares, inverse = _load(out, own, ahead, count), _load(out, own, own, count)
        # The diagonal comes last, as it needs the mirror image of its neighbour.
        for step in range(done + 1):
            tl.debug_barrier()
            other = _nodes_of(blocks - 1 - step, length, count, BLOCK)
            part = tl.dot(shares, _load(out, ahead, other, count), input_precision="ieee")
            if step < done:
                _store(out, other, own, count, tl.trans(part))
            else:
                part += inverse
            _store(out, own, other, count, part)


def likeness(points: Tensor) -> Tensor:
    batch, dimensions, count = points.shape
    out = points.new_empty(batch, count, count)
    programs = (batch * triton.cdiv(count, _TILE) ** 2,)
    _likeness[programs](points.contiguous(), out, dimensions, count, _TILE)
    return out


def link(positions: Tensor, surface: Tensor, areas: Tensor, least: float, window: int) -> Tensor:
    batch, dimensions, count = surface.shape
    out, totals = areas.new_empty(batch, window**2, count), areas.new_empty(batch, count)
    programs = (batch * triton.cdiv(count, _NODES),)
    layout = math.isqrt(count), window, triton.next_power_of_2(window**2), _NODES
    nodes = (x.contiguous() for x in (positions, surface, areas))
    _bare_links[programs](*nodes, out, totals, least, dimensions, *layout)
    _balance[programs](out, totals, *layout)
    return out


def diffusion_matrix(links: Tensor, leaks: Tensor) -> Tensor:
    batch, size, count = links.shape
    grid, window = math.isqrt(count), math.isqrt(size)
    block = max(16, triton.next_power_of_2(window // 2 * grid))
    if block > _LARGEST_BLOCK:
        return NotImplemented
    out = links.new_empty(batch, count, count)
    layout = grid, window, triton.next_power_of_2(size), block
    inputs = links.contiguous(), leaks.contiguous()
    _diffusion_matrix[(batch,)](*inputs, out, *layout, num_warps=block // 8, num_stages=1)
    return out


def _trial_nodes(device: str) -> tuple[Tensor, Tensor, Tensor, float, int]:
    positions, areas = noise(device, 2, 2, 144) / 9, 0.5 + noise(device, 2, 1, 144)
    return positions, noise(device, 2, 7, 144), areas, 0.001, 5


TRIALS: dict[Any, Trial] = {
    likeness: lambda device: (noise(device, 2, 8, 144),),
    link: _trial_nodes,
    diffusion_matrix: lambda device: (link(*_trial_nodes(device)), noise(device, 2, 1, 144) / 9),
}
