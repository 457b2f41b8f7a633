"""Scharfenberger, Jain, Wong and Fieguth, "Image saliency detection via multi-scale statistical
non-redundancy modeling"."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Unpack, get_args

import torch
from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.ops.bands import excess_sum
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.density import rarity, sample_positions
from torchsal.ops.dispatch import block_length, is_exporting, is_tracing
from torchsal.ops.resample import resize
from torchsal.ops.wavelets import MOST_LEVELS, Bands, filter_bank, wavelet_bands

# A band whose scores span less is not stretched in full, so an empty chroma channel adds nothing.
_LEAST_RANGE = 0.01
# Narrower than the rounding of Lab values, and near where the exponents overflow.
_LEAST_SIGMA = 1e-6

_kept_positions = functools.lru_cache(64)(sample_positions)


class NonRedundancy(Detector):
    """Multi-scale statistical non-redundancy of wavelet sub-bands (Scharfenberger et al.).

    A pixel is salient when its neighbourhood is unlikely to be a noisy copy of those sampled across
    the image. `Detector` describes the input, the output and the common keywords.

    Args:
        levels: The depth of the wavelet transform, at most 12.
        num_samples: How many neighbourhoods stand for the image.
        wavelet: Any discrete wavelet that PyWavelets names.
        window: The odd side of a neighbourhood, in pixels.
        sigma: The width of the Gaussian, in CIELab units.
        bands: Which sub-bands of each level count: "approximation", "detail" or "all".
        channel_weights: The weights of L, a and b.
        decimated: Halve the bands at each level, and do not keep them at the image's size.
        seed: Places the samples.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> NonRedundancy()(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    capabilities = Detector.capabilities | {"onnx"}

    def __init__(
        self,
        levels: int = 3,
        num_samples: int = 300,
        wavelet: str = "haar",
        window: int = 3,
        sigma: float = 90.0,
        bands: Bands = "approximation",
        channel_weights: Sequence[float] = (1, 1, 1),
        decimated: bool = False,
        seed: int = 0,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.levels = settings.integer("levels", levels, high=MOST_LEVELS)
        self.num_samples = settings.integer("num_samples", num_samples)
        self.wavelet = wavelet
        self.window = settings.integer("window", window)
        if window % 2 == 0:
            raise ValueError(f"window must be odd, got {window!r}")
        self.sigma = settings.positive("sigma", sigma)
        if sigma < _LEAST_SIGMA:
            raise ValueError(f"sigma must be at least {_LEAST_SIGMA}, got {sigma!r}")
        self.bands = settings.choice("bands", bands, get_args(Bands))
        weights = settings.several("channel_weights", channel_weights, settings.finite, (3,))
        if min(weights) < 0 or max(weights) == 0:
            raise ValueError(
                f"channel_weights must be at least 0 and not all 0, got {channel_weights!r}"
            )
        self.channel_weights = weights
        self.decimated = settings.flag("decimated", decimated)
        self.seed = settings.integer("seed", seed, low=0)
        self._bank = filter_bank(str(wavelet), self.levels, self.decimated)

    def score(self, images: Tensor) -> Tensor:
        count = self.levels * {"approximation": 1, "detail": 3, "all": 4}[self.bands]
        shares = [weight / sum(self.channel_weights) / count for weight in self.channel_weights]
        weights = torch.cat([images.new_full((1,), share) for share in shares])
        # Eq. 5.
        terms = (excess_sum(scores, weights, _LEAST_RANGE) for scores in self._in_groups(images))
        return functools.reduce(Tensor.add_, terms)

    def band_scores(self, images: Tensor) -> Iterator[Tensor]:
        """Eqs. 1 to 4: S(i|q) of L, a and b in each sub-band, for (B, 3, H, W) RGB in [0, 1]."""
        for scores in self._in_groups(images):
            yield from scores.split(3, 1)

    def _in_groups(self, images: Tensor) -> Iterator[Tensor]:
        """`band_scores`, of which several may come at once, as further channels."""
        positions = self._positions(images)
        # Together, small bands save launches, and a graph has the steps of `rarity` only once.
        size = images.shape[1:].numel() if is_exporting() else images.numel()
        together = 1 if self.decimated else block_length(size, images)
        bands = wavelet_bands(rgb_to_lab(images), self._bank, self.bands)
        while group := list(itertools.islice(bands, together)):
            planes = torch.cat(group, 1) if len(group) > 1 else group[0]
            if self.decimated:
                positions = self._positions(planes)
            scores = rarity(planes, positions, self.window, float(self.sigma))
            yield resize(scores, images.shape[-2:])

    def _positions(self, band: Tensor) -> Tensor:
        height, width = band.shape[-2:]
        arguments = height, width, self.num_samples, self.seed, band.device
        if is_tracing() or type(band) is not Tensor or not band.is_cpu:
            return sample_positions(*arguments)
        return _kept_positions(*arguments).clone()  # The first may be an inference tensor.
