"""The ops of `object` on pixels."""

import torch

from tests.pictures import random
from torchsal.ops import (
    edges,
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


CASES = {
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
    "pool-large": (superpixels.pool, lambda: _superpixels(7, 96, 16), 1e-5),
    "pool-finest": (superpixels.pool, lambda: _superpixels(4, 48, 24), 1e-5, 1e-3),
    "superpixel-paint-large": (superpixels.paint, lambda: _painted(91, 13), 1e-5),
}
