"""What the soft superpixel ops and their kernels share."""

import torch
from torch import Tensor

#: A pixel's share falls by a factor e at this distance from a centre, in Lab units and in cells.
COLOR_STEP, CELL_STEP = 6.0, 0.4
#: What the logarithm of a share loses with the square of each of a centre's five coordinates.
FALLOFFS = (CELL_STEP**-2,) * 2 + (COLOR_STEP**-2,) * 3
#: Every pixel gives this much to its own cell's superpixel, so that none is ever empty.
HOME_SHARE = 1e-3
#: The offset of a superpixel beyond the edge, in which no pixel has a share.
FAR = 1e4


def by_sums(side: int, by_means: Tensor, by_areas: Tensor, means: Tensor, areas: Tensor) -> Tensor:
    """From the gradient by `pool`'s results, that by the (B, 3 + C, G, G) sums behind them.

    Those are of shares times 1, the places in cells from the first one's middle, and the planes.
    """
    grid, slopes = means.shape[-1], by_means / areas
    steps = torch.arange(grid, dtype=means.dtype, device=means.device)
    moved = slopes[:, :1] * steps[:, None] + slopes[:, 1:2] * steps
    by_ones = by_areas - (slopes * means).sum(1, keepdim=True) - moved
    return torch.cat([by_ones, slopes], 1) * (grid / side) ** 2
