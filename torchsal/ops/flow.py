"""Optical flow without weights, by coarse-to-fine search for patches.

A *flow* is (B, 2, h, w): how far each cell of an image moves across and down, in shares of the
image's sides. It may have any resolution.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.flow import BREAK, INERTIA, PATCH, PULL, ROUGHNESS
from torchsal.ops.color import rgb_to_grey
from torchsal.ops.constants import constant
from torchsal.ops.dispatch import fused
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.resample import resize

#: From the finest level: the pixels between patches, and the reaches of `match_patches`.
LEVELS = [(4, (3, 1))] * 2 + [(2, (2, 1, 1, 1))] * 3
LEAST_CONTRAST = 0.01  # fainter texture is not brought to full contrast

_SURROUND = Filter.gaussian(7, 1.6)


def texture_pyramid(images: Tensor) -> list[Tensor]:
    """The local contrast of (B, 3, H, W) images at each of `LEVELS`, which light hardly changes."""
    greys = [rgb_to_grey(images)]
    for _ in LEVELS[1:]:
        greys.append(resize(greys[-1], [side // 2 for side in greys[-1].shape[-2:]]))

    def surround(planes: Tensor) -> Tensor:
        return separable_filter(planes, _SURROUND, _SURROUND, "replicate")

    details = [grey - surround(grey) for grey in greys]
    return [x * surround(x * x).add_(LEAST_CONTRAST**2).rsqrt_() for x in details]


def optical_flow(firsts: Sequence[Tensor], seconds: Sequence[Tensor]) -> Tensor:
    """The flow from one `texture_pyramid` to another."""
    steps = firsts[0].new_zeros(len(firsts[0]), 2, 1, 1)
    for first, second, (stride, reaches) in [*zip(firsts, seconds, LEVELS, strict=True)][::-1]:
        height, width = first.shape[-2:]
        steps = 2 * resize(steps, (height // stride, width // stride))
        steps = match_patches(first, second, steps, stride, reaches)
    return steps / constant((width, height), steps).view(2, 1, 1)


@fused(cpu="flow:match_patches")
def match_patches(
    first: Tensor, second: Tensor, steps: Tensor, stride: int, reaches: Sequence[int]
) -> Tensor:
    """Better (B, 2, h, w) steps, in pixels, for the patches of one (B, 1, H, W) image in another.

    For each reach, a patch tries the steps of the four that lie so many patches away, keeps the
    best, and refines it by one step of Lucas and Kanade's method. Borders repeat.
    """
    (height, width), (rows, columns) = first.shape[-2:], steps.shape[-2:]
    padded = F.pad(first, ((PATCH - stride) // 2 + 1,) * 4, "replicate")
    framed = padded.unfold(2, PATCH + 2, stride).unfold(3, PATCH + 2, stride)
    patches = framed[..., 1:-1, 1:-1].flatten(4)
    across = (framed[..., 1:-1, 2:] - framed[..., 1:-1, :-2]).flatten(4) / 2
    down = (framed[..., 2:, 1:-1] - framed[..., :-2, 1:-1]).flatten(4) / 2
    slopes = torch.cat([across, down], 1)
    diagonal, mixed = slopes.square().sum(4) + INERTIA, (across * down).sum(4)

    sides = constant((width, height), first)
    middles = (places(rows, columns, first) + 0.5) * stride * constant((columns, rows), first)
    pixels = middles[:, :, None] + PATCH * places(PATCH, PATCH, first).flatten(0, 1)

    def errors(tried: Tensor) -> Tensor:
        """(B, K, h, w, pixels of a patch), for (B, 2, K, h, w) steps."""
        grid = (pixels + tried.movedim(1, -1)[..., None, :]) * (2 / sides) - 1
        found = F.grid_sample(second, grid.flatten(1, 3), "bilinear", "border", False)
        return found.view(grid.shape[:-1]) - patches

    for reach in reaches:
        tried, near = _cross(steps, reach), _cross(steps, 1)[:, :, 1:]
        gaps = (tried[:, :, :, None] - near[:, :, None]).abs().sum(1).clamp(max=BREAK)
        costs = errors(tried).abs().mean(4) + ROUGHNESS * gaps.sum(2)
        best = tried.take_along_dim(costs.argmin(1, keepdim=True)[:, None], 2)
        pulls = PULL / (1 + (best - near).abs().sum(1, keepdim=True)).square()
        force = (slopes * errors(best)).sum(4) + (pulls * (best - near)).sum(2)
        firmness = diagonal + pulls.sum(2)
        determinant = firmness[:, :1] * firmness[:, 1:] - mixed.square()
        steps = best[:, :, 0] - (firmness.flip(1) * force - mixed * force.flip(1)) / determinant
    return steps


@fused(cpu="flow:warp")
def warp(planes: Tensor, flow: Tensor) -> Tensor:
    """For each pixel, the value of the (B, C, H, W) planes where a flow takes it."""
    height, width = planes.shape[-2:]
    moves = F.interpolate(flow, (height, width), mode="bilinear").movedim(1, -1)
    grid = 2 * (places(height, width, planes) + moves)
    return F.grid_sample(planes, grid, "bilinear", "border", False)


def places(rows: int, columns: int, like: Tensor) -> Tensor:
    """(rows, columns, 2): each cell's middle, across and down, from -0.5 to 0.5."""
    across, down = (
        constant([(cell + 0.5) / count - 0.5 for cell in range(count)], like)
        for count in (columns, rows)
    )
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), 2)


def _cross(steps: Tensor, reach: int) -> Tensor:
    """(B, 2, 5, h, w): each patch's steps, and those `reach` above, below, left and right."""
    (rows, columns), padded = steps.shape[-2:], F.pad(steps, (reach,) * 4, "replicate")
    corners = (reach, reach), (0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)
    return torch.stack([padded[..., y : y + rows, x : x + columns] for y, x in corners], 2)
