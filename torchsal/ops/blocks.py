"""Statistics of small squares of (B, C, H, W) planes."""

from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.dispatch import fused


@fused(export="blocks:block_means")
def block_means(planes: Tensor, side: int) -> Tensor:
    """The mean of each square in a tiling."""
    return F.avg_pool2d(planes, side)


@fused(cpu="blocks:dilate")
def dilate(planes: Tensor, radius: int) -> Tensor:
    """The greatest value in the square around each pixel."""
    return F.max_pool2d(planes, 2 * radius + 1, 1, radius)
