"""The passes over a mask's pixels that tell which of its values mean the object."""

import torch
from torch import Tensor

from torchsal.kernels.scoring import LEVELS, MIDDLE, VOIDS
from torchsal.ops.dispatch import fused
from torchsal.ops.levels import count_levels


@fused(cpu="levels:graded_levels")
def graded_levels(masks: Tensor) -> Tensor:
    """Floats of about [0, 1] as uint8. One above a half stays above `MIDDLE`."""
    levels = (255 * masks).round_()
    return torch.where(masks > 0.5, levels.clamp(min=MIDDLE + 1), levels).clamp_(0, 255).byte()


@fused(cpu="levels:tally_masks")
def tally_masks(masks: Tensor) -> Tensor:
    """int64 `(B, 3, 256)` of uint8 `(B, H, W)` masks. It waits for the device.

    The rows count each level's pixels; those of them that are `inner`; and, in three places, the
    pixel sides where a label touches the ground, where it touches white, and where those two do.
    A black and white mask has no labels, so all its pixels are inner and no side is counted.
    """
    pixels = count_levels(masks, None, 1)[:, 0]
    tallies = torch.stack([pixels, pixels, torch.zeros_like(pixels)], 1)
    if len(grey := pixels[:, 1 : LEVELS - 1].any(1).nonzero()[:, 0]):
        some = masks[grey]
        tallies[grey, 1] = count_levels(some, inner(some).byte(), 2)[:, 1]
        # Ground, label and white count 0, 1 and 3, so that each pair has a sum of its own.
        kinds = (some > 0).byte() + 2 * ((some == VOIDS[0]) | (some == VOIDS[1])).byte()
        pairs = kinds[:, 1:] + kinds[:, :-1], kinds[..., 1:] + kinds[..., :-1]
        down, across = (count_levels(sums, None, 1)[:, 0, [1, 4, 3]] for sums in pairs)
        tallies[grey, 2, :3] = down + across
    return tallies


def inner(levels: Tensor) -> Tensor:
    """Where a pixel equals all its four neighbours that the image has."""
    equal = torch.ones_like(levels, dtype=torch.bool)
    for mask, view in (levels, equal), (levels.mT, equal.mT):
        same = mask[..., 1:] == mask[..., :-1]
        view[..., 1:] &= same
        view[..., :-1] &= same
    return equal
