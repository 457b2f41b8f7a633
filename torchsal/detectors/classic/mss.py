"""Achanta and Süsstrunk, "Saliency detection using maximum symmetric surround", ICIP 2010."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import BINOMIAL, centered
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.pyramid import smooth


class SymmetricSurround(Detector):
    """Maximum symmetric surround: each colour against a local mean (Achanta and Süsstrunk).

    The mean is that of the largest rectangle centred on the pixel that fits in the image.

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> SymmetricSurround()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = Detector.capabilities | {"onnx"}

    def score(self, images: Tensor) -> Tensor:
        lab = centered(rgb_to_lab(images))
        surround = _surround_mean(_surround_mean(lab.mT).mT)
        blurred = smooth(lab, BINOMIAL)
        return (blurred - surround).square().sum(1, keepdim=True)


def _surround_mean(planes: Tensor) -> Tensor:
    """Along each row, the mean over x ± min(x, width - x), clipped to the image."""
    width = planes.shape[-1]
    totals = F.pad(planes, (1, 0)).cumsum(-1)
    # A window reaches the left edge in the left half, and the right edge in the right half.
    lengths = torch.arange(width + 1, dtype=planes.dtype, device=planes.device)
    stops, starts = slice(1, None, 2), slice(width % 2, width - 1, 2)
    left = totals[..., stops] / lengths[stops]
    right = (totals[..., -1:] - totals[..., starts]) / (width - lengths[starts])
    return torch.cat([left, right], -1)
