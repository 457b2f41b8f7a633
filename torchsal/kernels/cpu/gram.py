"""The leading axes of tall rows from their Gram matrix: two passes, to Lanczos's dozens."""

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.cpu.products import multiply
from torchsal.kernels.cpu.runtime import jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load_first, scratch, store

_BLOCK = 64  # rows, which stay in the cache
_PARTS = 8  # of the sum, however many threads there are


@jit
def _gram(start: int, stop: int, rows: ndarray, out: ndarray) -> None:
    length, width = rows.shape
    block, products = scratch(_BLOCK, width), scratch(width, width)
    for part in range(start, stop):
        for first in range(part * _BLOCK, length, _PARTS * _BLOCK):
            count = min(_BLOCK, length - first)
            for i in range(count):
                for j in range(0, width, WIDTH):
                    store(block, (i, j), load_first(rows, (first + i, j), width - j))
            multiply(rows[first : first + count].T, block[:count], products)
            for i in range(width):
                for j in range(width):
                    out[part, i, j] += products[i, j]


@jit
def _project(start: int, stop: int, rows: ndarray, axes: ndarray, out: ndarray) -> None:
    multiply(rows[start:stop], axes, out[start:stop])


def leading_subspace(rows: Tensor, count: int) -> Tensor:
    batch, length, width = rows.shape
    out = rows.new_empty(batch, length, max(count, WIDTH))
    for matrix, components in zip(rows, out, strict=True):
        parts = rows.new_zeros(_PARTS, width, width, dtype=torch.float64)
        parallel(_gram, _PARTS, matrix, parts)
        axes = torch.linalg.eigh(parts.sum(0).nan_to_num(0, 0, 0))[1].flip(1)[:, :count].float()
        parallel(_project, length, matrix, pad(axes, (0, out.shape[2] - count)), components)
    return out[..., :count]
