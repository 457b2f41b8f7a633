"""Cutting (B, C, H, W) planes into patches that overlap."""

from torch import Tensor

from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused


@fused(
    Backward(["planes"], cpu="overlapping:patch_columns_backward"), cpu="overlapping:patch_columns"
)
def patch_columns(planes: Tensor, size: int, stride: int) -> Tensor:
    """(B, C·size², L): a column for each patch, row by row, less the mean patch."""
    squares = planes.unfold(2, size, stride).unfold(3, size, stride)
    columns = squares.permute(0, 1, 4, 5, 2, 3).flatten(4).flatten(1, 3)
    return columns - columns.mean(2, keepdim=True)
