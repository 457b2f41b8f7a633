"""Tests for a plain ground and for a table top, on (B, C, S, S) planes. A test gives (B,) flags."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels import backdrops as limits
from torchsal.ops.blocks import block_means, dilate
from torchsal.ops.dispatch import fused


@fused(cuda="grounds:border_median")
def border_median(planes: Tensor) -> Tensor:
    """(B, C, 1, 1): the median of the border's pixels."""
    border = _border(planes)
    # Not `median`, which has no deterministic form on CUDA.
    return border.sort(2).values[:, :, border.shape[2] // 2, None, None]


@fused(cpu="backdrops:has_plain_border", cuda="grounds:has_plain_border")
def has_plain_border(lab: Tensor) -> Tensor:
    """Whether nearly all of the border has one colour."""
    distances = (_border(lab) - border_median(lab)[..., 0]).square().sum(1)
    return (distances < limits.PLAIN**2).sum(1) >= limits.PLAIN_BORDER * distances.shape[1]


@fused(cpu="backdrops:is_cluttered", cuda="grounds:is_cluttered")
def is_cluttered(lab: Tensor, smooth: Tensor) -> Tensor:
    """Whether most sixteenths are busy beside the border, yet have calm parts. 48 divides S.

    `smooth` is `lab` lightly blurred.
    """
    detail = (lab[:, :1] - smooth[:, :1]).abs()
    most = limits.BUSY * (border_median(detail) + limits.FAINT)
    cells = block_means(detail, lab.shape[-1] // (4 * limits.CELLS))
    calm = block_means((cells < most).float(), limits.CELLS) * limits.CELLS**2
    is_mixed = (block_means(cells, limits.CELLS) > most) & (calm > limits.LEAST_CALM + 0.5)
    return _count(is_mixed) >= limits.LEAST_MIXED


@fused(cuda="grounds:contrasts")
def contrasts(colors: Tensor, table: Tensor) -> Tensor:
    """(B, 1, S, S): how far colours lie from the table's, up to 1 for a usual thing."""
    distances = ((colors - table).square().sum(1, keepdim=True) + 1e-6).sqrt()
    weights = (distances - limits.THING).clamp(0, 1)
    total, count = (x.sum((2, 3), keepdim=True) for x in (weights * distances, weights))
    return (distances / (total / (count + 1)).clamp(min=2 * limits.THING)).clamp(max=1)


@fused(cuda="grounds:lie_apart")
def lie_apart(things: Tensor, candidates: Tensor) -> Tensor:
    """Which of the `candidates` have many solid things, above a half, and few on the border."""
    found, solid = things > 0.5, dilate(-dilate(-things, 2), 2) > 0.5
    # Euler's number, from the 2×2 blocks with one pixel and with three: things, less their holes.
    blocks = F.pad(solid.float(), (1, 1, 1, 1))
    blocks = blocks[..., 1:] + blocks[..., :-1]
    blocks = blocks[..., 1:, :] + blocks[..., :-1, :]
    are_many = _count(blocks == 1) - _count(blocks == 3) >= 4 * limits.LEAST_THINGS
    are_solid = _count(solid) > limits.SOLID * _count(found)
    are_inside = _border(found.float()).mean((1, 2)) < limits.MOST_ON_BORDER
    return candidates & are_many & are_solid & are_inside


def _count(flags: Tensor) -> Tensor:
    return flags.float().sum((1, 2, 3))


def _border(planes: Tensor) -> Tensor:
    places = torch.tensor(limits.border_places(planes.shape[-1]))
    return planes.flatten(2).index_select(2, places.to(planes.device, non_blocking=True))
