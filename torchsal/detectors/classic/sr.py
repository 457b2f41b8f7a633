"""Hou and Zhang, "Saliency detection: a spectral residual approach", CVPR 2007."""

from collections.abc import Sequence
from typing import Literal, Unpack

import torch
from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic.steps import BINOMIAL
from torchsal.ops.color import rgb_to_grey
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.resample import resize

_SIDE = 64
_MEAN = Filter.centered((1 / 3,) * 3)
_WIDE_BLUR = Filter.gaussian(10, 2.5)
# The spectrum of a drawing has zeros; amplitudes under this are rounding error.
_LEAST_AMPLITUDE = 1e-4


class SpectralResidual(Detector):
    """Spectral residual: what stands out of the smoothed log spectrum (Hou and Zhang).

    `Detector` describes the input, the output and the common keywords.

    Args:
        variant: "benchmark" is Cheng's C++ version, behind the SR maps of the salient-object
            benchmarks. "authors" is their MATLAB script: it keeps the proportions and blurs more.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> SpectralResidual()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = Detector.capabilities | {"onnx"}
    cpu_chunk_pixels = 2**21

    def __init__(
        self, variant: Literal["authors", "benchmark"] = "benchmark", **common: Unpack[Common]
    ) -> None:
        super().__init__(**common)
        self.variant = settings.choice("variant", variant, ("authors", "benchmark"))

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        size = super().working_size(size)
        return [min(side, _SIDE) for side in size] if self.variant == "benchmark" else size

    def score(self, images: Tensor) -> Tensor:
        grey = rgb_to_grey(images)
        if self.variant == "benchmark":
            scores = self._residual(grey)
            return separable_filter(scores, BINOMIAL, BINOMIAL, "reflect")
        height, width = images.shape[-2:]
        columns = min(width, _SIDE)
        rows = (height * columns + width - 1) // width
        scores = self._residual(resize(grey, (rows, columns), "bicubic"))
        scores = separable_filter(scores, _WIDE_BLUR, _WIDE_BLUR, "zeros")
        return resize(scores, (height, width), "bicubic")

    def _residual(self, grey: Tensor) -> Tensor:
        spectrum = torch.fft.fft2(grey)
        log_power = _power(spectrum).add_(_LEAST_AMPLITUDE**2).log()
        trend = separable_filter(log_power, _MEAN, _MEAN, "replicate")
        # Dividing by the trend leaves exp(residual) with the original phase.
        return _power(torch.fft.ifft2(spectrum * (-0.5 * trend).exp()))


def _power(values: Tensor) -> Tensor:
    parts = torch.view_as_real(values)
    return torch.add(*(parts * parts).unbind(-1))
