"""Combining the scores of sub-bands."""

from torch import Tensor

from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused


@fused(
    Backward(["scores"], cpu="bands:excess_sum_backward", cuda="bands:excess_sum_backward"),
    cpu="bands:excess_sum",
    cuda="bands:excess_sum",
)
def excess_sum(scores: Tensor, weights: Tensor, least_range: float) -> Tensor:
    """Sum weight·S·max(S - mean of S, 0) over the planes of (B, C, H, W) scores: (B, 1, H, W).

    S is the plane stretched to [0, 1], as though it spanned at least `least_range`. The `weights`
    repeat along the channels.
    """
    low, high = scores.amin((2, 3), keepdim=True), scores.amax((2, 3), keepdim=True)
    weights = weights.repeat(scores.shape[1] // weights.shape[0])[:, None, None]
    gain = weights / (high - low).clamp_min(least_range).square()
    excess = (scores - scores.mean((2, 3), keepdim=True)).relu()
    return (gain * (scores - low) * excess).sum(1, keepdim=True)
