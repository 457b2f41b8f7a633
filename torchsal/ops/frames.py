"""Finding the picture inside a frame or bars, and moving between it and the whole image.

*Boxes* are (B, 2, 2): where each starts and ends, down and across, in shares of the side.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.backdrops import BLOCKS, FLAT, FRAME_EDGE, LEAST_PICTURE
from torchsal.ops.blocks import block_means
from torchsal.ops.constants import constant
from torchsal.ops.dispatch import fused


@fused(cpu="backdrops:picture_boxes", cuda="frames:picture_boxes")
def picture_boxes(images: Tensor) -> Tensor:
    """The boxes inside any frames of (B, 3, S, S) images, where `BLOCKS` divides S."""
    side = images.shape[-1]
    steps = torch.arange(side, dtype=images.dtype, device=images.device)
    differs = ((images - images[:, :, :1, :1]).abs().amax(1) >= FLAT).to(images.dtype)
    filled = torch.stack([differs.amax(2), differs.amax(1)], 1)  # (B, 2, S): rows, then columns
    margins = side - (filled[:, :, None] * torch.stack([side - steps, steps + 1])).amax(3)
    is_paired = margins.amin(2, keepdim=True) > 0
    # One line further in, as the frame blurs into the first.
    margins = (margins + 1).clamp(max=(side - 1) // 2) * is_paired
    first, end = margins[..., :1], side - margins[..., 1:]
    depths = torch.minimum(steps - first, end - 1 - steps)
    picture = _crossed(depths >= 0)
    edge = picture - _crossed(depths >= is_paired)

    # A subject on a plain ground fills little of its box's edge, and a flat rectangle is a subject.
    is_framed = (edge * differs).sum((1, 2)) > FRAME_EDGE * edge.sum((1, 2))
    is_framed &= picture.sum((1, 2)) >= LEAST_PICTURE * side**2
    means, is_inside = (block_means(x, side // BLOCKS) for x in (images, picture[:, None]))
    high, low = (torch.where(is_inside > 0.999, means, x) for x in (0, 1))
    is_framed &= (high.amax((2, 3)) - low.amin((2, 3))).amax(1) > 2 * FLAT
    boxes = torch.cat([first, end], 2) / side
    return torch.where(is_framed[:, None, None], boxes, constant((0, 1), images))


@fused(cuda="frames:reframe")
def reframe(planes: Tensor, boxes: Tensor) -> Tensor:
    """Stretch a box of each image over its whole size, bilinearly. The edge repeats beyond it."""
    for box in boxes.unbind(1):
        (count, channels, size, length), (first, end) = planes.shape, box[:, None].split(1, 2)
        steps = torch.arange(size, dtype=planes.dtype, device=planes.device) + 0.5
        places = (size * first + steps * (end - first) - 0.5).clamp(0, size - 1)
        # Whole rows are looked up, which is much faster than gathering single values.
        tops = size * torch.arange(count * channels, device=planes.device).view(-1, channels, 1)
        rows, before = planes.reshape(-1, length), places.floor()
        upper, lower = (F.embedding(tops + x.long(), rows) for x in (before, places.ceil()))
        planes = (upper + (places - before)[..., None] * (lower - upper)).mT
    return planes.contiguous()


@fused(cuda="frames:put_back")
def put_back(maps: Tensor, boxes: Tensor) -> Tensor:
    """The square maps of the pictures in `boxes`, in their places, with zeros on the frames."""
    side, (first, end) = maps.shape[-1], boxes.split(1, 2)
    steps = torch.arange(side, dtype=maps.dtype, device=maps.device) + 0.5
    inside = _crossed((steps > side * first - 1) & (steps < side * end + 1))
    return reframe(maps, torch.cat([-first, 1 - first], 2) / (end - first)) * inside[:, None]


def _crossed(lines: Tensor) -> Tensor:
    """(B, S, S): 1 where a row and a column meet that are set in (B, 2, S) flags."""
    rows, columns = lines.float().unbind(1)
    return rows[:, :, None] * columns[:, None]
