"""Moving between an image and a box inside it."""

import torch
from torch import Tensor


def reframe(planes: Tensor, boxes: Tensor) -> Tensor:
    """Stretch a box of each image over its whole size, bilinearly. The edge repeats beyond it.

    `boxes` is (B, 2, 2): where each starts and ends, down and across, in shares of the side.
    """
    for box in boxes.unbind(1):
        size = planes.shape[2]
        steps = torch.arange(size, dtype=planes.dtype, device=planes.device) + 0.5
        places = (size * box[:, :1] + steps * box.diff() - 0.5).clamp(0, size - 1)[:, None, :, None]
        before = places.long().expand_as(planes)
        after = (places.long() + 1).clamp(max=size - 1).expand_as(planes)
        planes = planes.gather(2, before).lerp(planes.gather(2, after), places.frac()).mT
    return planes.contiguous()
