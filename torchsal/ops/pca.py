"""The leading principal components of a batch of matrices."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchsal.kernels.tolerances import ENTRY_FLOOR, RELATIVE_FLOOR, SOLVED, TIE, most_lanczos_steps
from torchsal.ops.dispatch import block_length, fused, is_exporting, may_hold, opaque
from torchsal.ops.linalg import product
from torchsal.ops.patches import centered_patches

# A matrix's 4096th power, applied twice, tells apart eigenvalues that differ by a thousandth.
_SQUARINGS = 12


def _energies(components: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The (B, 1, count) eigenvalues, and which of them are more than rounding error."""
    energies = components.square().sum(1, keepdim=True)
    floor = RELATIVE_FLOOR * energies[..., :1] + ENTRY_FLOOR * (components.shape[1] * width)
    return energies, energies > floor


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _backward(grad: Tensor, result: Tensor, rows: Tensor, count: int) -> list[Tensor]:
    """First-order perturbation of the axes, which are known from the result. Each is a row here."""
    energies, real = _energies(result, rows.shape[2])
    energies = torch.where(real, energies, 1).mT
    components, grad = (result * real).mT, (grad * real).mT
    axes, sources = (
        product(torch.cat([components, grad], 1), rows) / energies.repeat(1, 2, 1)
    ).chunk(2, 1)
    # That product magnifies a component's trace of the stronger ones.
    axes = axes - product(product(axes, axes.mT).tril(-1), axes)
    # Among the leading axes, divide by the gaps; damping them keeps ties finite.
    overlaps, gaps = product(sources, axes.mT), (energies - energies.mT) / energies
    turns = product(overlaps * gaps / (gaps.square() + TIE**2), axes)
    turns += resolve_beyond(rows, axes, energies, sources - product(overlaps, axes))
    left = torch.cat([grad + product(turns, rows.mT), components], 1)
    return [product(left.mT, torch.cat([axes, turns], 1))]


@fused(cpu="pca:resolve_beyond", cuda="pca:resolve_beyond")
def resolve_beyond(rows: Tensor, axes: Tensor, energies: Tensor, sources: Tensor) -> Tensor:
    """Solve t (1 - XᵀX / energy) = source by conjugate gradients, beyond the leading axes of X.

    X is (B, L, D) and the energies (B, count, 1). The axes and the sources, which are orthogonal to
    them, are (B, count, D). There the system is positive definite, unless it has a tie.
    """
    solution, residual, direction = torch.zeros_like(sources), sources, sources
    size = _dot(sources, sources)
    goal = size * (SOLVED**2 if rows.dtype == torch.float32 else 1e-20)
    running = size > goal
    for _ in range(most_lanczos_steps(rows.shape[1], rows.shape[2], axes.shape[1])):
        if not may_hold(running):
            break
        image = product(product(direction, rows.mT), rows)
        image = direction - (image - product(product(image, axes.mT), axes)) / energies
        curvature = _dot(direction, image)
        running &= curvature > TIE * _dot(direction, direction)
        step = torch.where(running, size / curvature, 0)
        solution, residual = solution + step * direction, residual - step * image
        size, earlier = _dot(residual, residual), size
        running &= size > goal
        direction = torch.where(running, residual + size / earlier * direction, 0)
    return solution


def _unit(matrices: Tensor) -> Tensor:
    return matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_min(1e-18)


def _by_squaring(rows: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The leading axes of (B, L, D) rows as (B, D, 1), each with the rows' (B, L, 1) component."""
    start = torch.arange(1, rows.shape[2] + 1, dtype=rows.dtype, device=rows.device)
    start = (1000 * start.sqrt()).sin()[:, None]  # has a part along every axis
    for _ in range(count):
        power = product(rows.mT, rows)
        for step in range(_SQUARINGS):
            power = power if step % 3 else _unit(power)
            power = product(power, power)
        axis = _unit(product(power, _unit(product(power, start))))
        component = product(rows, axis)
        yield axis, component
        rows = rows - component * axis.mT


def _axes_and_components(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`eigh` needs float64, or it raises on tiled drawings. MPS and ONNX have neither."""
    # Other exported graphs keep it, as one node in place of hundreds.
    has_eigh = not torch.onnx.is_in_onnx_export() if is_exporting() else rows.dtype == torch.float64
    if not has_eigh:
        axes, components = zip(*_by_squaring(rows, count), strict=True)
        return torch.cat(axes, 2), torch.cat(components, 2)
    exact = rows.double()
    # One matrix of NaN would fail the whole batch's factorisation.
    vectors = torch.linalg.eigh((exact.mT @ exact).nan_to_num(0, 0, 0))[1].flip(-1)[..., :count]
    return vectors.to(rows.dtype), (exact @ vectors).to(rows.dtype)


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
    length, width = rows.shape[1:]
    blocks = [rows] if is_exporting() else rows.split(block_length(length * width, rows))
    parts = []
    for block in blocks:
        if length >= width:
            parts.append(_axes_and_components(block, count)[1])
        else:  # The transpose has the smaller Gram matrix.
            units, others = _axes_and_components(block.mT, count)
            parts.append(units * torch.linalg.vector_norm(others, dim=1, keepdim=True))
    return torch.cat(parts)


def principal_features(rows: Tensor, count: int, *, whiten: bool) -> Tensor:
    """Up to `count` leading components of (B, L, D) rows whose entries are of order one.

    `whiten` scales each to unit norm. One that holds only rounding error becomes zeros.
    """
    length, width = rows.shape[1:]
    components = leading_components(rows, min(count, length, width))
    energies, real = _energies(components, width)
    return components * (torch.where(real, energies, torch.inf).rsqrt() if whiten else real)


@fused(cpu="pca:patch_features")
def patch_features(planes: Tensor, size: int, count: int, whiten: bool) -> Tensor:
    """The `principal_features` of `centered_patches`, which its kernel keeps in the cache."""
    return principal_features(centered_patches(planes, size), count, whiten=whiten)
