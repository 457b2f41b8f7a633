"""The leading principal components of a batch of matrices."""

import torch
from torch import Tensor

from torchsal.ops.dispatch import block_length, opaque

# Energies under this share of the largest, or this much an entry, are float32 rounding.
_RELATIVE_FLOOR = 1e-8
_ENTRY_FLOOR = 1e-13
# Energies within this share of each other are tied.
_TIE = 1e-7


def _is_tall(rows: Tensor) -> bool:
    return rows.shape[1] >= rows.shape[2]


def _smaller_gram(rows: Tensor) -> Tensor:
    # One matrix of NaN would fail the whole batch's factorisation.
    return (rows.mT @ rows if _is_tall(rows) else rows @ rows.mT).nan_to_num(0, 0, 0)


def _energies(components: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The (B, 1, count) eigenvalues, and which of them are more than rounding error."""
    energies = components.square().sum(1, keepdim=True)
    floor = _RELATIVE_FLOOR * energies[..., :1] + _ENTRY_FLOOR * (components.shape[1] * width)
    return energies, energies > floor


def _backward(grad: Tensor, result: Tensor, rows: Tensor, count: int) -> list[Tensor]:
    length = block_length(rows[0].numel() + count * min(rows.shape[1:]) ** 2, rows)
    blocks = zip(rows.split(length), result.split(length), grad.split(length), strict=True)
    parts = [_block_backward(*(x.double() for x in block)).to(rows.dtype) for block in blocks]
    return [torch.cat(parts)]


def _block_backward(rows: Tensor, components: Tensor, grad: Tensor) -> Tensor:
    """First-order perturbation of the eigenvectors, which are known from the result."""
    energies, real = _energies(components, rows.shape[2])
    energies = torch.where(real, energies, 1)
    components, grad, gram = components * real, grad * real, _smaller_gram(rows)
    if _is_tall(rows):
        axes = rows.mT @ components / energies
        turn = _resolvent(gram, axes, energies, rows.mT @ grad)
        return (grad + rows @ turn) @ axes.mT + components @ turn.mT
    lengths = energies.sqrt()
    units = components / lengths
    turn = _resolvent(gram, units, energies, grad) * lengths
    turn = turn + units * (units * grad).sum(1, keepdim=True) / (2 * lengths)
    return turn @ (units.mT @ rows) + units @ (turn.mT @ rows)


def _resolvent(gram: Tensor, leading: Tensor, energies: Tensor, sources: Tensor) -> Tensor:
    """Column k is the pseudo-inverse of (energy k - gram) times column k of `sources`."""
    # Among the leading eigenvectors, divide by the gaps; damping them keeps ties finite.
    overlaps, gaps = leading.mT @ sources, energies - energies.mT
    among = leading @ (overlaps * gaps / (gaps.square() + (_TIE * energies).square()))
    # With the leading eigenvalues negated, each system is positive definite unless it has a tie.
    others = gram - 2 * (leading * energies) @ leading.mT
    systems = (-others)[:, None].repeat(1, energies.shape[2], 1, 1)
    systems.diagonal(dim1=2, dim2=3).add_((1 + _TIE) * energies.mT)
    factor, failed = torch.linalg.cholesky_ex(systems)
    beyond = torch.cholesky_solve((sources - leading @ overlaps).mT[..., None], factor)
    return among + torch.where(failed[:, None] == 0, beyond[..., 0].mT, 0)


@opaque(
    fake=lambda rows, count: rows.new_empty(*rows.shape[:2], count),
    backward=_backward,
    gradients=("rows",),
    cpu="pca:leading_components",
    cuda="pca:leading_components",
)
def leading_components(rows: Tensor, count: int) -> Tensor:
    """Project (B, L, D) rows on their `count` <= min(L, D) leading axes: (B, L, count).

    Column k is the k-th eigenvector of the L×L Gram matrix times its singular value, with an
    arbitrary sign. The rows are not centred here.
    """
    parts = []
    for block in rows.split(block_length(rows.shape[1] * rows.shape[2], rows)):
        block = block.double()  # in float32, `eigh` raises on tiled drawings
        energies, vectors = (
            x.flip(-1)[..., :count] for x in torch.linalg.eigh(_smaller_gram(block))
        )
        lengths = energies[:, None].clamp_min(0).sqrt()
        parts.append(block @ vectors if _is_tall(rows) else vectors * lengths)
    return torch.cat(parts).to(rows.dtype)


def principal_features(rows: Tensor, count: int, *, whiten: bool) -> Tensor:
    """Up to `count` leading components of (B, L, D) rows whose entries are of order one.

    `whiten` scales each to unit norm. One that holds only rounding error becomes zeros.
    """
    length, width = rows.shape[1:]
    components = leading_components(rows, min(count, length, width))
    energies, real = _energies(components, width)
    return components * (real * torch.where(real, energies, 1).rsqrt() if whiten else real)
