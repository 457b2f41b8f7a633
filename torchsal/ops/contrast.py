"""How much each cell of a plane differs from the cells around it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsal.ops.dispatch import block_length, fused, opaque


def gaussian_contrast(planes: Tensor, reach: float, cyclic: bool) -> Tensor:
    """`contrast` under a Gaussian of height 1, whose sigma is `reach` times the mean side.

    `cyclic` joins opposite edges.
    """
    height, width = planes.shape[1:]

    def along(size: int) -> Tensor:
        steps = torch.arange(size, dtype=planes.dtype, device=planes.device)
        distances = (steps[:, None] - steps).abs()
        if cyclic:
            distances = torch.minimum(distances, size - distances)
        return (-2 * (distances / (reach * (height + width))).square()).exp()

    return contrast(planes, along(height), along(width))


def _blocks(planes: Tensor) -> Sequence[Tensor]:
    cells = planes.flatten(1)
    return cells.split(block_length(cells.shape[1] ** 2, planes))


@fused(cpu="contrast:contrast_gradient")
def contrast_gradient(grad: Tensor, planes: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Of the planes, given that of `contrast` and its arguments."""
    weights = torch.kron(down, across)
    parts = [
        ((x[..., None] - x[:, None]).sign_() * weights * (g[..., None] + g[:, None])).sum(-1)
        for x, g in zip(_blocks(planes), _blocks(grad), strict=True)
    ]
    return torch.cat(parts).view(planes.shape)


@opaque(
    fake=lambda planes, *_: planes.new_empty(planes.shape),
    backward=lambda grad, result, *arguments: [contrast_gradient(grad, *arguments)],
    gradients=("planes",),
    cpu="contrast:contrast",
)
def contrast(planes: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """For each cell i of small (N, H, W) planes x, the sum over all j of |x_i - x_j| g(i, j).

    g is the product of symmetric (H, H) weights for the rows and (W, W) ones for the columns.
    """
    weights = torch.kron(down, across)
    # Written in place: a list of small results would keep the heap from reusing each block's pairs.
    result, done = planes.new_empty(len(planes), len(weights)), 0
    for x in _blocks(planes):
        result[done : done + len(x)] = (x[..., None] - x[:, None]).abs_().mul_(weights).sum(-1)
        done += len(x)
    return result.view(planes.shape)
