"""İmamoğlu, Lin and Fang, "A saliency detection model using low-level features based on wavelet
transform", IEEE Transactions on Multimedia, 2013."""

import math
from typing import Unpack

import torch
from torch import Tensor

from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic.steps import centered, fade_with, stretch_above
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.constants import constant
from torchsal.ops.distance import distance_transform
from torchsal.ops.filters import Filter, pad, separable_filter
from torchsal.ops.maps import stretch, widened

_BLUR = Filter.gaussian(5, 5.0)
# Stands in for a pseudo-inverse where a channel is empty, as in a grey image.
_RIDGE = 1e-10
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
        # Float64, because one pixel more or less above the last threshold reshapes the whole map.
        lab = rgb_to_lab(widened(images))
        # A channel that spans less than one CIELab unit would be constant in the 8-bit original.
        lab = stretch_above(lab, 1.0)
        # On 0..255, with the squares divided by 10⁴.
        features = self._features(lab * 2.55)
        local = torch.stack([level.amax(1, keepdim=True) for level in features]).sum(0)
        local = self._blurred(local)
        deviations = torch.cat([centered(level) for level in features], 1).flatten(2)
        rarity = _negative_log_density(deviations) / math.log(10)
        overall = self._blurred(rarity.clamp_min(_TINY).sqrt().view(local.shape))
        combined = (local * overall.exp()).clamp_min(_TINY) ** math.log(math.sqrt(2))
        combined = self._blurred(combined)
        distances, _ = distance_transform(combined >= 0.8 * combined.amax((2, 3), keepdim=True))
        return fade_with(combined, distances).to(images.dtype)

    def _features(self, planes: Tensor) -> list[Tensor]:
        """For each level, the squared reconstruction from the details up to it."""
        height, width = planes.shape[-2:]
        levels = 1
        while 2**levels <= max(height, width):
            levels += 1
        # The details up to a level are the image less what its approximation reconstructs.
        vertical, horizontal = (self._cascade(size, levels, planes) for size in (height, width))
        return [
            (planes - up @ (down @ planes @ left.T @ right.T)).square()
            for (down, up), (left, right) in zip(vertical, horizontal, strict=True)
        ]

    def _cascade(self, size: int, levels: int, like: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each level, the matrices from a signal to its approximation and back."""
        taps, margin = constant((*self._taps, 0.0), like), len(self._taps) - 1
        analysis = synthesis = torch.eye(size, dtype=like.dtype, device=like.device)
        cascade = []
        for _ in range(levels):
            inputs = torch.arange(-margin, size + margin, device=like.device)
            size = (size + margin) // 2
            lags = 2 * torch.arange(size, device=like.device)[:, None] + 1 - inputs
            step = taps[lags.where((lags >= 0) & (lags <= margin), margin + 1)]
            analysis = step @ pad(analysis, margin, margin, -2, "symmetric")
            synthesis = synthesis @ step[:, margin:-margin].T
            cascade.append((analysis, synthesis))
        return cascade

    def _blurred(self, maps: Tensor) -> Tensor:
        maps = separable_filter(maps, _BLUR, _BLUR, "symmetric")
        return stretch(maps)


def _negative_log_density(features: Tensor) -> Tensor:
    """(B, N): how unlikely each of (B, D, N) centred vectors is under their fitted Gaussian."""
    _, depth, count = features.shape
    identity = torch.eye(depth, dtype=features.dtype, device=features.device)
    covariance = features @ features.mT / max(count - 1, 1) + _RIDGE * identity
    root = torch.linalg.cholesky_ex(covariance).L
    whitened = torch.linalg.solve_triangular(root, identity, upper=False) @ features
    log_volume = (root.diagonal(0, 1, 2) * math.sqrt(2 * math.pi)).log().sum(1, keepdim=True)
    return whitened.square_().sum(1) / 2 + log_volume
