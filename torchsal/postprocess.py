"""Modules to chain after a detector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchsal.detectors import settings
from torchsal.detectors.inputs import check_planes
from torchsal.ops.filters import gaussian_blur
from torchsal.ops.maps import centered_gaussian, stretch


class _MapFilter(nn.Module):
    """Takes float (..., 1, H, W) maps, or a list of them, and stretches its result to [0, 1]."""

    def __init__(self, sigma: float) -> None:
        super().__init__()
        self.sigma = settings.positive("sigma", sigma)

    def _filter(self, maps: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, maps: Tensor | Sequence[Tensor]) -> Tensor | list[Tensor]:
        if isinstance(maps, list | tuple):
            return [self(item) for item in maps]
        if not isinstance(maps, Tensor) or not maps.is_floating_point() or maps.ndim < 2:
            raise TypeError("expected floating-point maps of shape (..., 1, H, W)")
        check_planes("maps", maps)
        return stretch(self._filter(maps.to(torch.promote_types(maps.dtype, torch.float32))))

    def extra_repr(self) -> str:
        return f"sigma={self.sigma}"


class Blur(_MapFilter):
    """Blurs (..., 1, H, W) maps with a Gaussian, and stretches them to [0, 1].

    Args:
        sigma: A share of the longer side, at most 1.

    Raises:
        TypeError: In a call: the maps are not floats.
        ValueError: `sigma` is not in (0, 1].

    Example:
        >>> Blur(0.04)(torch.rand(2, 1, 30, 40)).shape
        torch.Size([2, 1, 30, 40])
    """

    def __init__(self, sigma: float = 0.04) -> None:
        super().__init__(sigma)
        if sigma > 1:
            raise ValueError(f"sigma is a share of the longer side, such as 0.04, got {sigma!r}")

    def _filter(self, maps: Tensor) -> Tensor:
        # Stretched first, so that a constant map is exact zeros and not rounding noise.
        return gaussian_blur(stretch(maps), self.sigma)


class CenterPrior(_MapFilter):
    """Multiplies (..., 1, H, W) maps by a centred Gaussian, and stretches them to [0, 1].

    Args:
        sigma: A share of each side.

    Raises:
        TypeError: In a call: the maps are not floats.
        ValueError: `sigma` is not positive.

    Example:
        >>> int(CenterPrior()(torch.ones(1, 3, 3)).argmax())
        4
    """

    def __init__(self, sigma: float = 0.25) -> None:
        super().__init__(sigma)

    def _filter(self, maps: Tensor) -> Tensor:
        return maps * centered_gaussian(maps.shape[-2:], self.sigma, maps)
