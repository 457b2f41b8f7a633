"""How much each cell of a plane differs from the cells around it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsal.ops.dispatch import block_length, opaque


def _weights(planes: Tensor, reach: float, cyclic: bool) -> Tensor:
    height, width = planes.shape[1:]

    def along(size: int) -> Tensor:
        steps = torch.arange(size, dtype=planes.dtype, device=planes.device)
        distances = (steps[:, None] - steps).abs()
        if cyclic:
            distances = torch.minimum(distances, size - distances)
        return (-2 * (distances / (reach * (height + width))).square()).exp()

    return torch.kron(along(height), along(width))


def _blocks(planes: Tensor) -> Sequence[Tensor]:
    cells = planes.flatten(1)
    return cells.split(block_length(cells.shape[1] ** 2, planes))


def _backward(
    grad: Tensor, result: Tensor, planes: Tensor, reach: float, cyclic: bool
) -> list[Tensor]:
    weights = _weights(planes, reach, cyclic)
    parts = [
        ((x[..., None] - x[:, None]).sign_() * weights * (g[..., None] + g[:, None])).sum(-1)
        for x, g in zip(_blocks(planes), _blocks(grad), strict=True)
    ]
    return [torch.cat(parts).view(planes.shape)]


@opaque(
    fake=lambda planes, *_: planes.new_empty(planes.shape),
    backward=_backward,
    gradients=("planes",),
)
def gaussian_contrast(planes: Tensor, reach: float, cyclic: bool) -> Tensor:
    """For each cell i of small (N, H, W) planes x, the sum over all j of |x_i - x_j| g(i, j).

    g is a Gaussian of the cells' distance, of height 1; its sigma is `reach` times the mean side.
    `cyclic` joins opposite edges.
    """
    weights = _weights(planes, reach, cyclic)
    # Written in place: a list of small results would keep the heap from reusing each block's pairs.
    result, done = planes.new_empty(len(planes), len(weights)), 0
    for x in _blocks(planes):
        result[done : done + len(x)] = (x[..., None] - x[:, None]).abs_().mul_(weights).sum(-1)
        done += len(x)
    return result.view(planes.shape)
