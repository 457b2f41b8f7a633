"""Enlarging a map so that its edges are the image's own.

This is the fast guided filter (He and Sun, 2015): near each place, the map is a linear function of
the colour. That function is fitted on small copies, and applied to every pixel of the image.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.kernels.edges import Tone
from torchsal.ops.backward import Backward
from torchsal.ops.blocks import block_means
from torchsal.ops.constants import constant
from torchsal.ops.dispatch import fused
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.maps import to_floats


def fit_to_colors(maps: Tensor, images: Tensor, window: Filter, least_step: float) -> Tensor:
    """(B, 4, h/2, w/2): the slopes in R, G and B, and the offset, that give (B, 1, h, w) maps.

    Both sides are even. A step in colour under `least_step`, as a share of the image's peak, counts
    for little.
    """
    means = separable_filter(block_moments(maps, images), window, window, "symmetric")
    peak = means[:, 1:4].amax((1, 2, 3), keepdim=True)
    return regress(means, constant([1e-8], peak).addcmul(peak, peak, value=least_step**2))


@fused(
    cpu="edges:block_moments",
    cuda="edges:block_moments",
    backward=Backward(
        ("maps", "images"), cpu="edges:block_moments_backward", cuda="edges:block_moments_backward"
    ),
)
def block_moments(maps: Tensor, images: Tensor) -> Tensor:
    """(B, 8, h/2, w/2): over each 2×2 pixels, the mean map, colour, product and squared colour."""
    moments = [maps, images, maps * images, images.square().sum(1, keepdim=True)]
    return block_means(torch.cat(moments, 1), 2)


@fused(
    cpu="edges:regress",
    cuda="edges:regress",
    backward=Backward(
        ("means", "ridges"),
        uses_result=True,
        cpu="edges:regress_backward",
        cuda="edges:regress_backward",
    ),
)
def regress(means: Tensor, ridges: Tensor) -> Tensor:
    """Slopes and offset, from means of `block_moments` and a (B, 1, 1, 1) variance to add.

    The total variance stands in for the colours' covariance, which is exact between two colours.
    """
    level, color, product, square = means.split([1, 3, 3, 1], 1)
    variance = (square - color.square().sum(1, keepdim=True)).relu()
    slopes = (product - level * color) / (variance + ridges)
    return torch.cat([slopes, level - (slopes * color).sum(1, keepdim=True)], 1)


@fused(
    cpu="edges:apply_to_colors",
    cuda="edges:apply_to_colors",
    backward=Backward(
        ("fit", "images"),
        uses_result=True,
        cpu="edges:apply_to_colors_backward",
        cuda="edges:apply_to_colors_backward",
    ),
)
def apply_to_colors(fit: Tensor, images: Tensor, tone: Tone) -> Tensor:
    """(B, 1, H, W) in [0, 1]: a `fit_to_colors`, enlarged, of (B, 3 or 1, H, W) images."""

    def enlarged(channel: int) -> Tensor:
        return F.interpolate(fit[:, channel, None], images.shape[-2:], mode="bilinear")

    knee, opaque, steep, slow = tone.curve
    level = enlarged(3) - knee
    for channel, plane in enumerate(images.expand(-1, 3, -1, -1).split(1, 1)):
        level = level.addcmul(enlarged(channel), to_floats(plane))
    return (opaque + torch.minimum(steep * level, slow * level)).clamp(0, 1)
