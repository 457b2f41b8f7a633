"""The ops of `object` on pixels."""

import torch
from torch.nn import functional as F

from tests.pictures import random
from torchsal.ops import (
    blocks,
    edges,
    frames,
    grounds,
    superpixels,
)


def _superpixels(channels, size, grid):
    planes = 30 * random(2, channels, size, size, seed=2)
    offsets, colors = random(2, 2, grid, grid) - 0.5, 30 * random(2, 4, grid, grid, seed=1)
    return planes, torch.cat([offsets, colors], 1)


def _painted(size, grid):
    return *_superpixels(3, size, grid), random(2, 1, grid, grid)


def _fit_and_images(channels, height, width, white):
    """With stretches that are 0 or 1 for any colour."""
    fit, images = random(2, 4, 9, 12) - 0.5, random(2, channels, height, width, seed=1)
    fit[:, 3] += torch.linspace(-4, 6, 12)
    return fit, images if white == 1 else (white * images).byte(), edges.Tone(0.1, 0.8, 2.0, 0.9)


def framed():
    """A frame, both kinds of bar, one margin, a small picture, a flat one, a cross, and nothing."""
    margins = [(3, 1, 2, 4), (0, 0, 1, 5), (2, 2, 0, 3), (0, 0, 4, 0), (7, 6, 5, 6)] + [
        (2,) * 4
    ] * 3
    images = torch.stack(
        [F.pad(random(3, 24 - t - b, 24 - a - z), (a, z, t, b)) for a, z, t, b in margins]
    )
    images[5] = 0.5 * (images[5] > 0) + 0.05 * images[5]
    images[6, :, :9, :9] = images[6, :, -9:, -9:] = images[7] = 0
    return (images,)


def _boxes():
    return torch.tensor([[[0.2, 0.9], [0, 1]], [[0.1, 0.5], [0.3, 0.8]]])


def borders():
    """With ever more strays."""
    strays = random(6, 1, 48, 48, seed=1) < torch.linspace(0, 0.25, 6).view(6, 1, 1, 1)
    return (50 + random(6, 3, 48, 48) + 3 * strays,)


def _squares(side, width):
    """(side, side): 16 squares, each `width` of 48 parts across."""
    is_inside = (torch.arange(side) * 48 // side - 1) % 12 < width
    return (is_inside[:, None] & is_inside).float()


def clutter():
    """Calm, mixed, mixed in three quarters, in a little less, and busy."""
    detail = torch.stack([_squares(96, width) for width in (2, 7, 7, 7, 10)])[:, None]
    detail[2:4, :, :24] = detail[3, :, 24:48, :24] = 0
    detail[4, :, 2:-2, 2:-2] = 1
    smooth = random(5, 3, 96, 96)
    return smooth - detail - 0.02 * random(5, 3, 96, 96, seed=1), smooth


def _colors_and_table():
    """Faint, and strong."""
    return torch.tensor([12, 60]).view(2, 1, 1, 1) * random(2, 3, 47, 47), random(
        2, 3, 47, 47, seed=1
    )


def things():
    """Sixteen, twelve, eleven, some too thin, some on the border, and no candidate."""
    maps = _squares(48, 6).repeat(6, 1, 1, 1)
    maps[1:3, :, :12] = maps[2, :, 12:24, :12] = 0
    maps[3, :, 9, 2:46] = maps[3, :, 21, 2:46] = 1
    maps[4] = maps[4].roll(-1, 1).roll(-1, 2)
    return 0.4 * random(6, 1, 48, 48) + 0.6 * maps, torch.arange(6) < 5


CASES = {
    "picture-boxes": (frames.picture_boxes, framed, 1e-6),
    "reframe": (frames.reframe, lambda: (random(2, 3, 13, 21), _boxes()), 1e-5),
    "put-back": (frames.put_back, lambda: (random(2, 1, 23, 23), _boxes()), 1e-5),
    "median": (grounds.border_median, lambda: ((40 * random(2, 2, 50, 50)).floor() - 30,), 0),
    "contrasts": (grounds.contrasts, _colors_and_table, 1e-5),
    "lie-apart": (grounds.lie_apart, things, 0),
    "plain-border": (grounds.has_plain_border, borders, 0),
    "cluttered": (grounds.is_cluttered, clutter, 0),
    "pool": (superpixels.pool, lambda: _superpixels(4, 6, 2), 1e-5),
    "superpixel-paint": (superpixels.paint, lambda: _painted(9, 3), 1e-5),
    "moments": (edges.block_moments, lambda: (random(2, 1, 10, 38), random(2, 3, 10, 38)), 1e-6),
    "regress": (edges.regress, lambda: (random(2, 8, 5, 19), 0.1 + random(2, 1, 1, 1)), 1e-5),
    **{
        f"apply-{shape}": (edges.apply_to_colors, lambda s=shape: _fit_and_images(*s), 2e-5)
        for shape in ((3, 20, 27, 255), (1, 9, 30, 1), (3, 4, 3, 1), (1, 1, 1, 255))
    },
}

CPU_CASES = {
    "dilate": (blocks.dilate, lambda: (random(2, 2, 3, 37) - 2, 2), 0),
    "pool-large": (superpixels.pool, lambda: _superpixels(7, 96, 16), 1e-5),
    "pool-finest": (superpixels.pool, lambda: _superpixels(4, 48, 24), 5e-5, 1e-3),
    "superpixel-paint-large": (superpixels.paint, lambda: _painted(91, 13), 1e-5),
}
