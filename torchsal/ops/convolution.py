"""Banks of large filters, applied through the Fourier transform of overlapping tiles.

That is faster than a direct convolution at these sizes, and no TF32 switch rounds it.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.constants import constant
from torchsal.ops.dispatch import fused

_TILE = 128
_GROUP = 16


def filter_responses(planes: Tensor, filters: Tensor) -> Iterator[Tensor]:
    """`F.conv2d` of (B, C, H, W) planes with (K, C, n, n) filters, a few filters at a time.

    Each group is (B, k, H - n + 1, W - n + 1).
    """
    for group in constant(filters, planes).split(_GROUP):
        yield correlate_bank(planes, group)


@fused(cpu="convolution:correlate_bank")
def correlate_bank(planes: Tensor, filters: Tensor) -> Tensor:
    """One group of `filter_responses`."""
    overlap = filters.shape[-1] - 1
    height, width = planes.shape[-2] - overlap, planes.shape[-1] - overlap
    (down, bottom), (across, right) = (_tiling(side, _TILE - overlap) for side in (height, width))
    tile = (down + overlap, across + overlap)
    padded = F.pad(planes, (0, right, 0, bottom))
    tiles = padded.unfold(2, tile[0], down).unfold(3, tile[1], across)
    spectra = torch.fft.rfft2(tiles)[:, None]
    gains = torch.fft.rfft2(filters.flip(-2, -1), tile)[:, :, None, None]
    product = spectra[:, :, 0] * gains[:, 0]
    for channel in range(1, planes.shape[1]):
        product = product.addcmul(spectra[:, :, channel], gains[:, channel])
    # The first rows and columns of each tile have wrapped around.
    responses = torch.fft.irfft2(product, tile)[..., overlap:, overlap:]
    return responses.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]


def _tiling(length: int, longest_step: int) -> tuple[int, int]:
    """The step between tiles, and the padding that completes the last one."""
    return (length, 0) if length <= longest_step else (longest_step, -length % longest_step)
