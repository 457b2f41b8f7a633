"""Bruce and Tsotsos, "Saliency based on information maximization", NIPS 2005."""

from typing import Unpack

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.detectors import settings
from torchsal.detectors.base import Common, Detector
from torchsal.detectors.classic.steps import (
    centered,
    load_bank,
    room_for,
    stretch_above,
)
from torchsal.ops.convolution import filter_responses
from torchsal.ops.filters import Filter, separable_filter
from torchsal.ops.responses import self_information

_BINS = 1000
_BLUR = Filter.gaussian(30, 8.0)
# Responses that span less are rounding error.
_LEAST_RANGE = 1e-4


class InformationMaximization(Detector):
    """Self-information of ICA responses within the image (Bruce and Tsotsos; retrained filters).

    It is built on histograms, and has no gradient.

    `Detector` describes the input, the output and the common keywords.

    Args:
        blur: Smooth the map, as the fixation benchmarks do and the salient-object ones do not.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> InformationMaximization()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = Detector.capabilities - {"gradients"}
    cpu_chunk_pixels = 2**17
    gpu_chunk_pixels = 2**22
    least_pixels = 2**10

    def __init__(self, blur: bool = True, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.blur = settings.flag("blur", blur)
        self._filters = load_bank("aim")["filters"]

    def score(self, images: Tensor) -> Tensor:
        planes = room_for(centered(images.detach()), self._filters.shape[-1])
        groups = filter_responses(planes, self._filters)
        total = torch.stack([self._information(group) for group in groups]).sum(0)
        if self.blur:
            total = separable_filter(total, _BLUR, _BLUR, "zeros")
        # The least score fills the frame where the filters do not fit.
        frame = (images.shape[-1] - total.shape[-1]) // 2
        return F.pad(total - total.amin((2, 3), keepdim=True), (frame,) * 4)

    def _information(self, responses: Tensor) -> Tensor:
        return self_information(stretch_above(responses, _LEAST_RANGE), _BINS, 1e-6)
