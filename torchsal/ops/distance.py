"""The exact Euclidean distance transform."""

import math

import torch
from torch import Tensor

from torchsal.ops.dispatch import fused


@fused(cpu="distance:distance_transform")
def distance_transform(mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each pixel of a bool `(..., H, W)` mask, the nearest true pixel and its distance.

    Returns the float32 distances and the int64 flat indices (`row * W + column`), both shaped as
    `mask`. Ties go to the leftmost pixel, then the topmost, as in SciPy. Without any true pixel the
    distance is infinite and the index is the pixel's own.
    """
    height, width = mask.shape[-2:]
    rows = torch.arange(height, device=mask.device)[:, None]
    columns = torch.arange(width, device=mask.device)
    far = 2 * (height + width)
    above = torch.where(mask, rows, -far).cummax(-2).values
    below = torch.where(mask, rows, far).flip(-2).cummin(-2).values.flip(-2)
    row_in_column = torch.where(rows - above <= below - rows, above, below)
    vertical = (row_in_column - rows).square()

    column = _best_columns(vertical)
    distance = (vertical.gather(-1, column) + (column - columns).square()).float().sqrt()
    nearest = row_in_column.gather(-1, column) * width + column
    found = mask.any((-2, -1), keepdim=True)
    return distance.where(found, math.inf), nearest.where(found, rows * width + columns)


def _best_columns(vertical: Tensor) -> Tensor:
    """For each x, the first column c that minimises `vertical[c] + (x - c)²`.

    That column never decreases with x, so the answers at two positions bracket the answer midway.
    Each round settles all midpoints, testing every column once, and log2(W) rounds settle all x.
    """
    width = vertical.shape[-1]
    columns = torch.arange(width, device=vertical.device).expand_as(vertical).contiguous()
    # Shifted by one, between the sentinels 0 and W - 1.
    best = vertical.new_full((*vertical.shape[:-1], 2 * width + 1), width - 1)
    best[..., 0] = 0

    def ranking(x: Tensor, column: Tensor) -> Tensor:
        return (vertical.gather(-1, column) + (x - column).square()) * width + column

    for step in (2**power for power in reversed(range(width.bit_length()))):
        x = torch.arange(step - 1, width, 2 * step, device=vertical.device)
        lower, upper = best[..., x + 1 - step], best[..., x + 1 + step]
        owner = torch.searchsorted(upper.contiguous(), columns).clamp_(max=len(x) - 1)
        winner = ranking(x, lower).scatter_reduce_(-1, owner, ranking(x[owner], columns), "amin")
        best[..., step : width + 1 : 2 * step] = winner % width
    return best[..., 1 : width + 1]
