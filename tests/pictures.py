"""Photographs and drawings for the tests, as float (3, H, W) in [0, 1]."""

from functools import cache

import torch
from skimage import data
from torch.nn import functional as F

NAMES = ("astronaut", "coffee", "chelsea", "rocket")


@cache
def _whole(name):
    return torch.from_numpy(getattr(data, name)()).permute(2, 0, 1)


def photograph(name="coffee", height=120, width=160):
    """One of scikit-image's photographs at this size, on the 8-bit levels."""
    whole = _whole(name)[None].float()
    return F.interpolate(whole, (height, width), mode="area")[0].round().contiguous() / 255


def photographs(height=120, width=160):
    return torch.stack([photograph(name, height, width) for name in NAMES])


def noisy(images, sigma=0.24):
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    return (images + sigma * noise).clamp(0, 1)


def random(*shape, seed=0, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def drawings(height=120, width=160):
    """Symmetric and tiled pictures, whose eigenvalues tie and whose spectra have zeros."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    radius = torch.hypot(y - (height - 1) / 2, x - (width - 1) / 2)
    masks = {
        "stripes": x // 5 % 2,
        "checkerboard": (x // 10 + y // 10) % 2,
        "disc": radius < min(height, width) / 4,
    }
    tiles = random(3, height // 10 + 1, width // 10 + 1)[:, y // 10, x // 10]
    return {name: mask.float().expand(3, -1, -1) for name, mask in masks.items()} | {"tiles": tiles}
