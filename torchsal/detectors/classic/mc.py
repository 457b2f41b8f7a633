"""Liu, Sun, Zheng, Tang and Shum, "Learning to detect a salient object", CVPR 2007."""

import torch
from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import centered
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.pyramid import gaussian_pyramid
from torchsal.ops.resample import resize

_LEVELS = 6
_WINDOW = Filter.centered((1 / 9,) * 9)


class MultiscaleContrast(Detector):
    """Multi-scale contrast: local colour differences through a pyramid (Liu et al.).

    This is one feature of their model, without the others and the trained field that joins them.

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> MultiscaleContrast()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    def score(self, images: Tensor) -> Tensor:
        total = torch.zeros_like(images[:, :1])
        for level in gaussian_pyramid(centered(images), _LEVELS):
            # The window's mean of |x - y|² is |x|² - 2 x·mean(y) + mean(|y|²).
            energy = level.square().sum(1, keepdim=True)
            planes = torch.cat([level, energy], 1)
            means = separable_filter(planes, _WINDOW, _WINDOW, "reflect")
            mean, mean_energy = means.split(3, 1)
            contrast = energy - 2 * (level * mean).sum(1, keepdim=True) + mean_energy
            total += resize(contrast, images.shape[-2:])
        return total
