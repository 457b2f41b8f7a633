"""Zhang, Tong, Marks, Shan and Cottrell, "SUN: a Bayesian framework for saliency using natural
statistics", Journal of Vision, 2008."""

from typing import Unpack

import torch
from torch import Tensor

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic.steps import load_bank
from torchsal.ops.constants import constant
from torchsal.ops.convolution import filter_responses
from torchsal.ops.filters import mirror
from torchsal.ops.resample import resize
from torchsal.ops.responses import power_sum

# Keeps the slope of a power under 1 finite at zero.
_TINY = 1e-12


class NaturalStatistics(Detector):
    """Rarity of ICA responses among natural images (Zhang et al.; retrained filters).

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> NaturalStatistics()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    cpu_chunk_pixels = 2**18
    gpu_chunk_pixels = 2**22
    least_pixels = 2**9

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        bank = load_bank("sun")
        self._filters = bank["filters"].float() / bank["scales"].view(-1, 1, 1, 1)
        self._shapes = bank["shapes"].view(-1, 1, 1)

    def score(self, images: Tensor) -> Tensor:
        # The filters sum to zero, so removing the mean only adds precision.
        images = images - images.mean((1, 2, 3), keepdim=True)
        half = [(side + 1) // 2 for side in images.shape[-2:]]
        images = resize(images, half, "bicubic")
        images = images * images.square().mean((1, 2, 3), keepdim=True).clamp_min(_TINY).rsqrt()
        total, shapes = torch.zeros_like(images[:, :1]), constant(self._shapes, images)
        for group in filter_responses(mirror(images, self._filters.shape[-1] // 2), self._filters):
            # The negative log of a generalised Gaussian is |response / scale| ** shape.
            powers, shapes = shapes[: group.shape[1]], shapes[group.shape[1] :]
            total += power_sum(group, powers.flatten(), _TINY)
        return total
