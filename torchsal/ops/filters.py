"""Borders and linear filters over the last two dimensions."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.filter import Border, Filter
from torchsal.ops.backward import Backward
from torchsal.ops.dispatch import fused
from torchsal.ops.linalg import product


def pad(planes: Tensor, before: int, after: int, dim: int, border: Border = "reflect") -> Tensor:
    """Extend dimension -1 or -2 by any amount, which `F.pad` refuses on tiny images."""
    if border == "zeros":
        return F.pad(planes, (0, 0) * (-1 - dim) + (before, after))
    # Slices, not an index: Inductor fails on a mirrored index at a symbolic size.
    size = planes.shape[dim]
    if border == "replicate" or size == 1:
        start = planes.narrow(dim, 0, 1).repeat_interleave(before, dim)
        end = planes.narrow(dim, size - 1, 1).repeat_interleave(after, dim)
        return torch.cat([start, planes, end], dim)
    skip = int(border == "reflect")
    head, tail = (wanted if wanted <= size - skip else size - skip for wanted in (before, after))
    start, end = planes.narrow(dim, skip, head), planes.narrow(dim, size - skip - tail, tail)
    padded = torch.cat([start.flip(dim), planes, end.flip(dim)], dim)
    if head == before and tail == after:
        return padded
    return pad(padded, before - head, after - tail, dim, border)


def mirror(planes: Tensor, margin: int) -> Tensor:
    """Reflect `margin` pixels around (B, C, H, W) planes."""
    if margin < min(planes.shape[-2:]) and not planes.requires_grad:
        return F.pad(planes, (margin,) * 4, "reflect")  # one pass; no deterministic backward
    return pad(pad(planes, margin, margin, -2), margin, margin, -1)


def correlate(planes: Tensor, filter: Filter, dim: int, border: Border) -> Tensor:
    """Filter along dimension -1 or -2, keeping the size."""
    # Shifted sums, not a convolution, which cuDNN runs in TF32 by default.
    size = planes.shape[dim]
    before, after = filter.margins
    padded, first = pad(planes, before, after, dim, border), before + filter.start
    total = padded.narrow(dim, first, size) * filter.taps[0]
    for k, tap in enumerate(filter.taps[1:], 1):
        total = total.add(padded.narrow(dim, first + k * filter.dilation, size), alpha=tap)
    return total


def _filter_backward(
    grad: Tensor, planes: Tensor, vertical: Filter, horizontal: Filter, border: Border
) -> list[Tensor]:
    """The reversed filters spread the gradient over the padded plane, whose margins fold back."""
    filters = vertical.reversed(), horizontal.reversed()
    if border == "zeros":
        return [separable_filter(grad, *filters, border)]
    spread = F.pad(grad, (*horizontal.margins, *vertical.margins))
    spread = separable_filter(spread, *filters, "zeros")
    for dim, (before, after) in (-2, vertical.margins), (-1, horizontal.margins):
        size = planes.shape[dim]
        sources = pad(torch.arange(size, device=grad.device), before, after, -1, border)
        parts = spread.split([before, size, after], dim)
        spread = parts[1].index_add_(dim, sources[:before], parts[0].clone())
        spread.index_add_(dim, sources[before + size :], parts[2].clone())
    return [spread]


@fused(
    Backward(["planes"], _filter_backward),
    cpu="filters:separable_filter",
    cuda="filters:separable_filter",
    export="filters:separable_filter",
)
def separable_filter(
    planes: Tensor, vertical: Filter, horizontal: Filter, border: Border
) -> Tensor:
    """Filter (..., H, W) planes down their columns and along their rows, keeping the size."""
    return correlate(correlate(planes, vertical, -2, border), horizontal, -1, border)


def gaussian_blur(planes: Tensor, sigma: float) -> Tensor:
    """Blur (..., H, W) planes with symmetric borders; `sigma` is a share of the longer side.

    Such a blur scales each cosine frequency and leaves few of them, so a wide one is cheap.
    """
    longer = max(planes.shape[-2:])
    options: dict[str, Any] = {"dtype": planes.dtype, "device": planes.device}
    reach = longer * math.ceil(5 * sigma)
    offsets = torch.arange(-reach, reach + 1, **options)
    taps = torch.softmax(-0.5 * (offsets / longer / sigma) ** 2, 0)

    def analysis_and_synthesis(size: int) -> tuple[Tensor, Tensor]:
        # Higher frequencies keep less than a millionth of their amplitude.
        frequencies = torch.arange(min(size, math.ceil(1.7 / sigma)), **options)[:, None]
        frequencies = frequencies * math.pi / size
        cosines = (frequencies * (torch.arange(size, **options) + 0.5)).cos()
        gains = ((frequencies * offsets).cos() * taps).sum(1)
        return cosines, cosines.T * (gains / cosines.square().sum(1))

    down, up = analysis_and_synthesis(planes.shape[-2])
    left, right = analysis_and_synthesis(planes.shape[-1])
    return product(up, product(product(product(down, planes), left.T), right.T))
