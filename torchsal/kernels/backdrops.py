"""What the tests for a frame, a plain ground and a table top share with their kernels."""

from functools import lru_cache

import torch
from torch import Tensor

FLAT = 0.04  # of the range of RGB: how much a frame varies
FRAME_EDGE = 0.7  # the least share of a picture's edge that differs from its frame
LEAST_PICTURE = 0.3  # of the area
BLOCKS = 12  # along a side: a picture's blocks differ in their mean colours

BORDER_STEP = 4  # between the pixels that stand for the border
PLAIN = 2.0  # in Lab units: how far a plain ground strays from its colour
PLAIN_BORDER = 0.93  # the least share of the border that has that colour

BUSY = 2.0  # detail beyond this many times the border's is not the table's
FAINT = 0.05  # in Lab units: added to the border's detail
CELLS = 12  # along a side of each sixteenth of the image
LEAST_CALM = 12  # a sixteenth with more calm cells shows some table
LEAST_MIXED = 12  # of the sixteenths

THING = 8.0  # in Lab units: the least that a thing differs from the table around it
LEAST_THINGS = 12
SOLID = 0.93  # the least share of the things that 5×5 squares can cover
MOST_ON_BORDER = 0.15


def border_places(side: int) -> list[int]:
    """Some outermost pixels of a square, but not the bottom's middle, where a subject may stand."""
    steps, corner = range(0, side, BORDER_STEP), range(0, side // 8, BORDER_STEP)
    sides = [y * side + x for x in (0, side - 1) for y in steps]
    bottom = [side**2 - back + x for back in (side, side // 8) for x in corner]
    return [*steps, *sides, *bottom]


@lru_cache(64)
def border(side: int, device: torch.device) -> Tensor:
    """The `border_places`, kept on a device."""
    return torch.tensor(border_places(side), device=device)
