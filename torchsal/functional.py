"""The detectors as functions, and the steps that they are made of."""

from typing import Any

import torch
from torch import Tensor

from torchsal.detectors.inputs import check_layout
from torchsal.detectors.msnr import NonRedundancy
from torchsal.detectors.mspca import MultiscalePCA
from torchsal.ops.color import rgb_to_lab, rgb_to_ycbcr
from torchsal.ops.density import sample_positions
from torchsal.ops.maps import stretch
from torchsal.ops.wavelets import filter_bank, wavelet_bands
from torchsal.postprocess import Blur, CenterPrior

__all__ = [
    "blur",
    "center_prior",
    "filter_bank",
    "multiscale_pca",
    "non_redundancy",
    "rgb_to_lab",
    "rgb_to_ycbcr",
    "sample_positions",
    "stretch",
    "wavelet_bands",
]


def multiscale_pca(images: Tensor, **settings: Any) -> Tensor:
    """The maps of `torchsal.MultiscalePCA`, which documents the settings."""
    return MultiscalePCA(**settings)(images)


def non_redundancy(images: Tensor, *, positions: Tensor | None = None, **settings: Any) -> Tensor:
    """The maps of `torchsal.NonRedundancy`, which documents the settings.

    `positions` replaces the seeded samples: an integer (n, 2) tensor of rows and columns in
    `images`. They are scaled along when the image is shrunk or a band is decimated.

    Example:
        >>> corners = torch.tensor([[0, 0], [0, 39], [29, 0], [29, 39]])
        >>> non_redundancy(torch.rand(3, 30, 40), positions=corners).shape
        torch.Size([1, 30, 40])
    """
    if positions is None:
        return NonRedundancy(**settings)(images)
    return _SampledAt(torch.as_tensor(positions), check_layout(images).shape[-2:], settings)(images)


def blur(maps: Tensor, sigma: float = 0.04) -> Tensor:
    """The maps after `torchsal.Blur`."""
    return Blur(sigma)(maps)


def center_prior(maps: Tensor, sigma: float = 0.25) -> Tensor:
    """The maps after `torchsal.CenterPrior`."""
    return CenterPrior(sigma)(maps)


class _SampledAt(NonRedundancy):
    def __init__(self, positions: Tensor, size: torch.Size, settings: dict[str, Any]) -> None:
        super().__init__(**settings)
        if positions.shape[1:] != (2,) or not len(positions) or positions.is_floating_point():
            raise ValueError(
                "positions must be (n, 2) integer rows and columns, "
                f"got {positions.dtype} of shape {tuple(positions.shape)}"
            )
        self._given, self._size = positions.long().cpu(), torch.tensor(size)
        if ((self._given < 0) | (self._given >= self._size)).any():
            raise ValueError(f"positions must lie inside the image, whose size is {tuple(size)}")

    def _positions(self, band: Tensor) -> Tensor:
        return (self._given * torch.tensor(band.shape[-2:]) // self._size).to(band.device)
