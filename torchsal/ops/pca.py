"""The leading principal components of a batch of matrices."""

import torch
from torch import Tensor

from torchsal.ops.dispatch import Backend, block_length, opaque

# Energies under this share of the largest, or this much an entry, are float32 rounding.
_RELATIVE_FLOOR = 1e-8
_ENTRY_FLOOR = 1e-13


def _eigenpairs(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Of the smaller Gram matrix, largest first. In float32, `eigh` raises on tiled drawings."""
    gram = rows.mT @ rows if _is_tall(rows) else rows @ rows.mT
    energies, vectors = torch.linalg.eigh(gram.nan_to_num(0, 0, 0))
    return energies.flip(-1).clamp_min(0), vectors.flip(-1)


def _is_tall(rows: Tensor) -> bool:
    return rows.shape[1] >= rows.shape[2]


def _blocks(rows: Tensor, *others: Tensor) -> "zip[tuple[Tensor, ...]]":
    length = block_length(rows.shape[1] * rows.shape[2], rows)
    return zip(*(tensor.split(length) for tensor in (rows, *others)), strict=True)


def _backward(grad: Tensor, result: Tensor, rows: Tensor, count: int) -> list[Tensor]:
    parts = [
        _block_backward(*(tensor.double() for tensor in block)).to(rows.dtype)
        for block in _blocks(rows, result, grad)
    ]
    return [torch.cat(parts)]


def _block_backward(rows: Tensor, result: Tensor, grad: Tensor) -> Tensor:
    count = grad.shape[-1]
    energies, vectors = _eigenpairs(rows)
    leading = vectors[..., :count]
    # First-order perturbation divides by the gaps; damping them keeps ties finite.
    gaps = energies[:, None, :count] - energies[..., None]
    inverse_gaps = gaps / (gaps.square() + (1e-10 * energies[:, :1, None]).square() + 1e-60)
    direction = rows @ leading if _is_tall(rows) else leading
    grad = grad * (direction * result).sum(1, keepdim=True).sign()
    if _is_tall(rows):
        turn = vectors @ (inverse_gaps * (vectors.mT @ (rows.mT @ grad)))
        return (grad + rows @ turn) @ leading.mT + direction @ turn.mT
    lengths = energies[:, None, :count].sqrt()
    turn = vectors @ (inverse_gaps * (vectors.mT @ grad)) * lengths
    turn = turn + leading * (leading * grad).sum(1, keepdim=True) / (2 * lengths + 1e-30)
    return turn @ (leading.mT @ rows) + leading @ (turn.mT @ rows)


@opaque(lambda rows, count: rows.new_empty(*rows.shape[:2], count), _backward)
def leading_components(rows: Tensor, count: int) -> Tensor:
    """Project (B, L, D) rows on their `count` <= min(L, D) leading axes: (B, L, count).

    Column k is the k-th eigenvector of the L×L Gram matrix times its singular value, with an
    arbitrary sign. The rows are not centred here.
    """
    parts = []
    for (block,) in _blocks(rows):
        block = block.double()
        energies, vectors = _eigenpairs(block)
        leading = vectors[..., :count]
        parts.append(
            block @ leading if _is_tall(rows) else leading * energies[:, None, :count].sqrt()
        )
    return torch.cat(parts).to(rows.dtype)


def principal_features(rows: Tensor, count: int, *, whiten: bool, backend: Backend) -> Tensor:
    """Up to `count` leading components of (B, L, D) rows whose entries are of order one.

    `whiten` scales each to unit norm. One that holds only rounding error becomes zeros.
    """
    length, width = rows.shape[1:]
    components = leading_components(rows, min(count, length, width), backend=backend)
    energies = components.square().sum(1, keepdim=True)
    real = energies > _RELATIVE_FLOOR * energies[..., :1] + _ENTRY_FLOOR * (length * width)
    return components * (real * torch.where(real, energies, 1).rsqrt() if whiten else real)
