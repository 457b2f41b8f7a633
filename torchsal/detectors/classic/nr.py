"""Jain, Wong and Fieguth, "Saliency detection via statistical non-redundancy", ICIP 2012."""

from typing import Unpack

from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.density import rarity, sample_positions

_WINDOW = 3


class SingleScaleNonRedundancy(Detector):
    """Statistical non-redundancy at a single scale (Jain et al.).

    This is the core of `NonRedundancy`, with its defaults, on the CIELab channels themselves.

    `Detector` describes the input, the output and the common keywords.

    Args:
        num_samples: How many 3×3 neighbourhoods stand for the image.
        sigma: The width of the Gaussian, in CIELab units.
        seed: Places the samples.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> SingleScaleNonRedundancy()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    def __init__(
        self, num_samples: int = 300, sigma: float = 90.0, seed: int = 0, **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.num_samples = settings.integer("num_samples", num_samples)
        self.sigma = settings.positive("sigma", sigma)
        self.seed = settings.integer("seed", seed, low=0)

    def score(self, images: Tensor) -> Tensor:
        lab = rgb_to_lab(images)
        height, width = images.shape[-2:]
        positions = sample_positions(height, width, self.num_samples, self.seed, images.device)
        return rarity(lab, positions, _WINDOW, float(self.sigma)).mean(1, keepdim=True)
