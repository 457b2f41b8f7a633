"""Combining the scores of a sub-band's channels."""

from torch import Tensor

from torchsal.ops.dispatch import fused


@fused(cpu="bands:excess_sum", cuda="bands:excess_sum")
def excess_sum(maps: Tensor, levels: Tensor) -> Tensor:
    """Sum gain·(x - low)·max(x - mean, 0) over the channels of (B, C, H, W) maps.

    `levels` is (B, C, 1, 3): each channel's low, mean and gain.
    """
    low, mean, gain = levels.split(1, -1)
    return (gain * (maps - low) * (maps - mean).relu()).sum(1, keepdim=True)
