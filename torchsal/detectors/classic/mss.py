"""Achanta and Süsstrunk, "Saliency detection using maximum symmetric surround", ICIP 2010."""

import torch
from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import BINOMIAL, centered
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.filters import pad
from torchsal.ops.pyramid import smooth


class SymmetricSurround(Detector):
    """Maximum symmetric surround: each colour against a local mean (Achanta and Süsstrunk).

    The mean is that of the largest rectangle centred on the pixel that fits in the image.
    """

    def score(self, images: Tensor) -> Tensor:
        lab = centered(rgb_to_lab(images, backend=self.backend))
        surround = _surround_mean(_surround_mean(lab, -1), -2)
        blurred = smooth(lab, BINOMIAL, backend=self.backend)
        return (blurred - surround).square().sum(1, keepdim=True)


def _surround_mean(planes: Tensor, dim: int) -> Tensor:
    """Along dimension -1 or -2, the mean over i ± min(i, size - i), clipped to the image."""
    size = planes.shape[dim]
    doubled = 2 * torch.arange(size, device=planes.device)
    start, stop = (doubled - size).clamp_min(0), (doubled + 1).clamp_max(size)
    totals = pad(planes, 1, 0, dim, "zeros").cumsum(dim)
    sums = totals.index_select(dim, stop) - totals.index_select(dim, start)
    return sums / (stop - start).view(-1, *[1] * (-1 - dim))
