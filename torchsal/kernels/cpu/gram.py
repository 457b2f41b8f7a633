"""The leading axes of tall rows from their Gram matrix: two passes, to Lanczos's dozens."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.cpu.pca import leading_components
from torchsal.kernels.cpu.products import multiply
from torchsal.kernels.cpu.runtime import jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load_first, scratch, store

_BLOCK = 64  # rows, which stay in the cache
_PARTS = 8  # of the sum, however many threads there are
_RIDGE = 1e-6  # of the trace: it outweighs the sum's rounding, and turns no axis
_FAINT = 2.0**-30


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
def _short_rows(gram: ndarray) -> ndarray:
    """Rows with the same axes: the Cholesky factor, over a faint identity that reads them out."""
    width = len(gram)
    rows, ridge = np.zeros((2 * width, width), np.float32), 1e-20
    for i in range(width):
        ridge += _RIDGE * gram[i, i]
    for i in range(width):
        pivot = gram[i, i] + ridge
        rows[i, i], rows[width + i, i] = np.sqrt(pivot), _FAINT
        for j in range(i + 1, width):
            rows[i, j], share = gram[i, j] / np.sqrt(pivot), gram[i, j] / pivot
            for k in range(j, width):
                gram[j, k] -= share * gram[i, k]
    return rows


@jit
def _project(start: int, stop: int, rows: ndarray, axes: ndarray, out: ndarray) -> None:
    multiply(rows[start:stop], axes, out[start:stop])


def leading_subspace(rows: Tensor, count: int) -> Tensor:
    batch, length, width = rows.shape
    out = rows.new_empty(batch, length, max(count, WIDTH))
    for matrix, components in zip(rows, out, strict=True):
        parts = np.zeros((_PARTS, width, width))
        parallel(_gram, _PARTS, matrix, parts)
        short = torch.from_numpy(_short_rows(parts.sum(0)))
        axes = leading_components(short[None], count)[0, width:] / _FAINT
        parallel(_project, length, matrix, pad(axes, (0, out.shape[2] - count)), components)
    return out[..., :count]
