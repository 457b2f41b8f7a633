"""İmamoğlu, Lin and Fang, "A saliency detection model using low-level features based on wavelet
transform", IEEE Transactions on Multimedia, 2013."""

import math
from typing import Unpack

from torch import Tensor

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic.steps import fade_with, stretch_above
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.details import detail_rarity
from torchsal.ops.distance import distance_transform
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.maps import stretch

_BLUR = Filter.gaussian(5, 5.0)
# Keeps the slope of a root finite at zero.
_TINY = 1e-20


class WaveletSaliency(Detector):
    """Local and global rarity of wavelet details (İmamoğlu et al.).

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> WaveletSaliency()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    cpu_chunk_pixels = 2**17
    gpu_chunk_pixels = 2**21
    least_pixels = 2**6

    def __init__(self, **common: Unpack[Common]) -> None:
        import pywt

        super().__init__(**common)
        self._taps = tuple(pywt.Wavelet("db5").dec_lo)

    def score(self, images: Tensor) -> Tensor:
        # A channel that spans less than one CIELab unit would be constant in the 8-bit original.
        lab = stretch_above(rgb_to_lab(images), 1.0)
        levels = 1
        while 2**levels <= max(images.shape[-2:]):
            levels += 1
        # On 0..255, with the squares divided by 10⁴.
        local, rarity = detail_rarity(lab * 2.55, self._taps, levels)
        local = self._blurred(local)
        overall = self._blurred((rarity / math.log(10)).clamp_min(_TINY).sqrt())
        combined = (local * overall.exp()).clamp_min(_TINY) ** math.log(math.sqrt(2))
        combined = self._blurred(combined)
        distances, _ = distance_transform(combined >= 0.8 * combined.amax((2, 3), keepdim=True))
        return fade_with(combined, distances)

    def _blurred(self, maps: Tensor) -> Tensor:
        maps = separable_filter(maps, _BLUR, _BLUR, "symmetric")
        return stretch(maps)
