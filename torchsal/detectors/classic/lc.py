"""Zhai and Shah, "Visual attention detection in video sequences using spatiotemporal cues",
ACM Multimedia 2006."""

import torch
from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.ops.color import rgb_to_grey
from torchsal.ops.maps import histograms, stretch

_LEVELS = 256


class LuminanceContrast(Detector):
    """Luminance contrast: each grey level's distance from all the others (Zhai and Shah).

    It is built on a histogram, and has no gradient.

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> LuminanceContrast()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = Detector.capabilities - {"gradients"} | {"onnx"}
    # Every level is compared with every other.
    least_pixels = 2**13

    def score(self, images: Tensor) -> Tensor:
        grey = rgb_to_grey(images.detach())
        # The levels span the image's own range, so that low contrast keeps its detail.
        levels = stretch(grey).flatten(1) * (_LEVELS - 1)
        nearest = levels.round().long()
        shares = histograms(nearest, _LEVELS, levels.new_ones(())) / levels.shape[1]
        steps = torch.arange(_LEVELS, dtype=levels.dtype, device=levels.device)
        table = (shares[:, None] * (steps[:, None] - steps).abs()).sum(-1) / (_LEVELS - 1)
        # Between two levels the mean distance is linear, so this look-up has no steps.
        below = levels.long()
        slopes = table.diff(append=table[:, -1:])
        scores = table.gather(1, below).addcmul_(slopes.gather(1, below), levels.frac())
        return scores.view(grey.shape)
