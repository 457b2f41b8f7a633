"""From superpixels to the points by which they are compared."""

import torch
from torch import Tensor

from torchsal.kernels.figure import TINY
from torchsal.ops.dispatch import fused
from torchsal.ops.linalg import product, whitener


@fused(cpu="descriptors:descriptors", cuda="descriptors:descriptors")
def descriptors(
    centers: Tensor, weights: Tensor, least_detail: float, whitening: float, power: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The (B, 2, N) positions of superpixels, and their (B, 7, N) materials and surfaces.

    The (B, 9, G, G) `centers` are offsets, colours and detail. Each descriptor has its row of the
    (2, 7) `weights`, for the colours and the logarithms of the detail.
    """
    grid = centers.shape[-1]
    middles = torch.arange((1 - grid) / 2, grid / 2, dtype=centers.dtype, device=centers.device)
    offsets, color, detail = centers.split([2, 3, 4], 1)
    positions = (torch.stack(torch.meshgrid(middles, middles, indexing="ij")) + offsets) / grid
    values = torch.cat([color, (detail + least_detail).log()], 1).flatten(2)
    values = values - values.mean(2, keepdim=True)
    # Lightness is mostly shading, and tells materials apart only as far as colour is lacking.
    grayness = (values[:, None, 1:3].square().sum((2, 3), keepdim=True) / grid**2 + 1).rsqrt()
    is_shading = torch.arange(weights.numel(), device=weights.device).view(2, -1, 1) == 0
    points = values[:, None] * (weights[:, :, None] * torch.where(is_shading, grayness, 1))
    material, surface = _even_out(points, whitening, power).unbind(1)
    return positions.flatten(2), material, surface


def _even_out(points: Tensor, whitening: float, power: float) -> Tensor:
    """Shrink centred (..., D, N) points part of the way to an equal spread along every axis, and
    part of the way to an equal spread in every image."""
    dimensions, count = points.shape[-2:]

    def variance(values: Tensor) -> Tensor:
        return values.square().sum((-2, -1), keepdim=True) / count

    identity = torch.eye(dimensions, dtype=points.dtype, device=points.device)
    shape = product(points, points.mT) / (count * (variance(points) + TINY))
    points = product(whitener(identity + whitening * shape, (1 + whitening) ** 2), points)
    return points * (variance(points) + 1) ** -power
