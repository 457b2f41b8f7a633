"""What people put around a subject, and needs no guessing: a frame, a plain ground, a table top.

Images are float (B, 3, S, S) squares.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.backdrops import BUSY, FAINT, PLAIN
from torchsal.ops.blocks import dilate
from torchsal.ops.dispatch import may_hold, rows_to_visit
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.frames import picture_boxes
from torchsal.ops.grounds import border_median, contrasts, has_plain_border, is_cluttered, lie_apart
from torchsal.ops.resample import resize

_NEAR, _FAR = Filter.gaussian(5, 1.0), Filter.gaussian(9, 1.3)


def framed_pictures(images: Tensor) -> Tensor | None:
    """Their `picture_boxes`. None says that no image has a frame."""
    boxes = picture_boxes(images.detach())
    return boxes if may_hold(boxes[..., 0]) else None


def plain_ground(lab: Tensor) -> tuple[Tensor, Tensor] | None:
    """Whether the border has one colour, (B, 1, 1, 1), and how surely each pixel has another.

    None says that no image has such a border.
    """
    if not may_hold(is_plain := has_plain_border(lab.detach())):
        return None
    # A half at twice the ground's own spread, beyond most of JPEG's ringing.
    subject = (lab - border_median(lab)).square().sum(1, keepdim=True) / (2 * (2 * PLAIN) ** 2)
    stands_out = subject.amax((1, 2, 3)) > 1  # A fainter subject is left to the superpixels.
    return (is_plain & stands_out).view(-1, 1, 1, 1), subject.clamp(max=1)


def touching(subject: Tensor, maps: Tensor, grid: int) -> Tensor:
    """Like both (B, 1, S, S) arguments: 1 around the parts of `subject` that reach into `maps`."""
    cell = subject.shape[-1] // grid
    occupied, reached = (
        F.max_pool2d((x > 0.5).to(x.dtype), cell) for x in (subject, subject * maps)
    )
    for _ in range(grid):
        reached = F.max_pool2d(reached, 3, 1, 1) * occupied
    return F.interpolate(F.max_pool2d(reached, 3, 1, 1), subject.shape[-2:])


def with_scattered_things(maps: Tensor, lab: Tensor, smooth: Tensor) -> Tensor:
    """The maps; or for an image of many things all over a calm table, those things.

    They are too small for superpixels. `smooth` is `lab` lightly blurred.
    """
    if not may_hold(candidates := is_cluttered(lab.detach(), smooth.detach())):
        return maps
    rows = rows_to_visit(candidates)
    things = _things(lab[rows], smooth[rows])
    if not may_hold(are_many := lie_apart(things.detach(), candidates[rows])):
        return maps
    chosen = torch.where(are_many.view(-1, 1, 1, 1), resize(things, maps.shape[-2:]), maps[rows])
    return chosen if isinstance(rows, slice) else maps.index_put((rows,), chosen)


def _things(lab: Tensor, smooth: Tensor) -> Tensor:
    """How surely each pixel differs from the table."""
    detail = (lab[:, :1] - smooth[:, :1]).detach().abs()
    detail = separable_filter(detail, _NEAR, _NEAR, "symmetric")
    calm = dilate(detail, 2) < BUSY * (border_median(detail) + 2 * FAINT)
    # The table may be unevenly lit: its colour anywhere is that of the calm pixels nearby.
    sums = resize(torch.cat([lab * calm, calm], 1), (24, 24))
    everywhere = sums.mean((2, 3), keepdim=True)
    sums = separable_filter(sums, _FAR, _FAR, "symmetric").add(everywhere, alpha=1e-4)
    return contrasts(smooth, resize(sums[:, :3] / (sums[:, 3:] + 1e-6), lab.shape[-2:]))
