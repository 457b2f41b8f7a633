"""Linear algebra in the operands' own dtype, which no TF32 or bfloat16 switch rounds."""

import math

import torch
from torch import Tensor

from torchsal.ops.dispatch import is_exporting, is_tracing, opaque


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for operands of at least two dimensions."""
    return _product_of_parts(left, right) if _may_round(left) else left @ right


def _may_round(like: Tensor) -> bool:
    if like.dtype != torch.float32 or not (like.is_cpu or like.is_cuda):
        return False
    if torch.compiler.is_compiling():  # The graph may run under other switches; ONNX has none.
        return not (is_exporting() and torch.onnx.is_in_onnx_export())
    library = torch.backends.cuda if like.is_cuda else torch.backends.mkldnn
    return library.matmul.fp32_precision not in ("ieee", "none")


def _backward(grad: Tensor, result: Tensor, left: Tensor, right: Tensor) -> list[Tensor]:
    return [
        product(grad, right.mT).sum_to_size(left.shape),
        product(left.mT, grad).sum_to_size(right.shape),
    ]


@opaque(fake=torch.matmul, backward=_backward, gradients=("left", "right"))
def _product_of_parts(left: Tensor, right: Tensor) -> Tensor:
    """Each operand is the sum of three bfloat16 parts, which no switch can round further."""
    if not is_tracing() and not _may_round(left):  # A compiled graph asks only as it runs.
        return left @ right
    (a, b, c), (x, y, z) = _parts(left), _parts(right)
    return (torch.cat([c, b, a, b, a], -1) @ torch.cat([x, y, z, x, y], -2)) + a @ x


def _parts(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    first = values.bfloat16().float()
    rest = values - first
    second = rest.bfloat16().float()
    return first, second, rest - second


def whitener(matrices: Tensor, condition: float = 1e6) -> Tensor:
    """Some W with W A Wᵀ = I, for each positive definite A of (..., N, N). So A⁻¹ is Wᵀ W.

    An exported graph takes more steps for a greater `condition`: a bound on the greatest absolute
    row sum over the least eigenvalue, once A is scaled to a unit diagonal.
    """
    identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    if is_exporting():  # ONNX has no factorisation.
        scales = (matrices * identity).sum(-1, keepdim=True).rsqrt()
        bound = (scales * matrices.abs() * scales.mT).sum(-1, keepdim=True).amax(-2, keepdim=True)
        return _refined(scales * bound.rsqrt() * identity, matrices, identity, condition**-0.5)
    factors = torch.linalg.cholesky_ex(matrices).L
    guess = torch.linalg.solve_triangular(factors, identity, upper=False)
    # cuBLAS may use TF32 inside that solve.
    is_rough = matrices.is_cuda and _may_round(matrices)
    return _refined(guess, matrices, identity, 0.99) if is_rough else guess


def _refined(guess: Tensor, matrices: Tensor, identity: Tensor, least: float) -> Tensor:
    """Newton-Schulz steps, scaled for singular values of W A^½ from `least` to 1."""
    while least < 1 - 1e-5:
        bound = max(least, 0.1)  # A bolder step would take the greatest almost to zero.
        gain = math.sqrt(3 / (1 + bound + bound**2))
        whitened = product(product(guess, matrices), guess.mT)
        guess = product(1.5 * gain * identity - 0.5 * gain**3 * whitened, guess)
        least *= 1.5 * gain - 0.5 * gain**3 * least**2
    return guess
