"""What `itti` and `gbvs` share in Harel's toolbox: its features and its last steps."""

import math
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from torchsal.detectors.classic.steps import centered
from torchsal.ops.convolution import filter_responses
from torchsal.ops.filters import Filter, pad, separable_filter
from torchsal.ops.pyramid import gaussian_pyramid
from torchsal.ops.resample import resize

GABOR_RADIUS = 13
# Even a level of one pixel is padded to the size of the Gabor filters.
LEAST_PIXELS = 2**12


def gabor_filters() -> Tensor:
    """(8, 1, 27, 27): an even and an odd filter at each of 0, 45, 90 and 135 degrees."""
    steps = torch.arange(-GABOR_RADIUS, GABOR_RADIUS + 1, dtype=torch.float32, device="cpu")
    angles = steps.new_tensor([0, 45, 90, 135]).deg2rad().view(4, 1, 1)
    along = steps * angles.cos() + steps[:, None] * angles.sin()
    across = steps[:, None] * angles.cos() - steps * angles.sin()
    envelope = (-0.5 * ((along / 2) ** 2 + (across / 4) ** 2)).exp()
    filters = centered(torch.stack([envelope * (2 * along).cos(), envelope * (2 * along).sin()], 1))
    return (filters / filters.norm(dim=(2, 3), keepdim=True)).flatten(0, 1)[:, None]


def intensity_pyramid(images: Tensor, levels: int) -> list[Tensor]:
    """Levels of (B, 4, H, W) planes: R, G, B and the intensity, which is the greatest of them."""
    planes = torch.cat([images, images.amax(1, keepdim=True)], 1)
    return gaussian_pyramid(planes, levels)


def opponent_colors(level: Tensor) -> Tensor:
    """(B, 2, H, W): blue against yellow and red against green, relative to the intensity."""
    red, green, blue, intensity = level.split(1, 1)
    opponents = torch.cat([blue - torch.minimum(red, green), red - green], 1)
    return opponents.abs() / intensity.clamp_min(1e-6)


def orientations(intensity: Tensor, filters: Tensor) -> Tensor:
    """(B, 4, H, W): the strength of each orientation in a (B, 1, H, W) plane."""
    padded = centered(intensity)
    for dim in (-2, -1):
        padded = pad(padded, GABOR_RADIUS, GABOR_RADIUS, dim, "replicate")
    responses = torch.cat(list(filter_responses(padded, filters)), 1).abs()
    return responses[:, 0::2] + responses[:, 1::2]


def fade_border(planes: Tensor, width: int) -> Tensor:
    """Multiply the k-th row or column from each edge by k / (width + 1)."""
    width = operator.index(min(width, min(planes.shape[-2:]) // 2))

    def ramp(size: int) -> Tensor:
        steps = torch.arange(1, size + 1, dtype=planes.dtype, device=planes.device)
        return (torch.minimum(steps, size + 1 - steps) / (width + 1)).clamp_max(1)

    return planes * (ramp(planes.shape[-2])[:, None] * ramp(planes.shape[-1]))


def finish(maps: Tensor, sigma: float, size: Sequence[int]) -> Tensor:
    """Fade the border of small maps, blur them by `sigma` cells and enlarge them to `size`."""
    blur = Filter.gaussian(2 * math.floor(2 * sigma + 0.5) + 1, sigma)
    maps = separable_filter(fade_border(maps, 4), blur, blur, "replicate")
    return resize(maps, size, "bicubic")
