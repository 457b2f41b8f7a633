"""Cheng, Zhang, Mitra, Huang and Hu, "Global contrast based salient region detection",
CVPR 2011."""

import torch
from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.detectors.classic.steps import BINOMIAL
from torchsal.ops.color import mix_channels, rgb_to_lab
from torchsal.ops.filters import separable_filter
from torchsal.ops.maps import histograms, stretch

_SIDE = 12
_FEWEST_COLORS, _MOST_COLORS = 10, 256
_DROPPED_SHARE = 0.05
_UNIT = 2**24  # colours are summed as integers, which float32 would round


class HistogramContrast(Detector):
    """Histogram contrast: each colour's distance from the image's palette (Cheng et al.).

    It is built on a histogram, and has no gradient.

    `Detector` describes the input, the output and the common keywords.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> HistogramContrast()(torch.rand(2, 3, 60, 80)).shape
        torch.Size([2, 1, 60, 80])
    """

    capabilities = Detector.capabilities - {"gradients"}
    # Every bin is compared with every colour of the palette.
    least_pixels = 2**16

    def score(self, images: Tensor) -> Tensor:
        images = images.detach()
        cells = (images * (_SIDE - 1e-4)).floor_()
        bins = mix_channels(cells, ((_SIDE**2, _SIDE, 1),)).flatten(2).long()
        counts = histograms(bins[:, 0], _SIDE**3)
        sums = histograms(bins.expand(-1, 3, -1), _SIDE**3, (images.flatten(2) * _UNIT).long())

        color_of_bin = _palette(counts)
        counts = histograms(color_of_bin, _MOST_COLORS, counts)
        sums = histograms(color_of_bin[:, None].expand(-1, 3, -1), _MOST_COLORS, sums)
        colors = (sums // counts[:, None].clamp_min(1)).to(images.dtype) / _UNIT
        lab = rgb_to_lab(colors[..., None])
        table = _smoothed_contrast(lab, counts).gather(1, color_of_bin)

        scores = table.gather(1, bins[:, 0]).view(-1, 1, *images.shape[-2:])
        # Stretched first, so that a single colour gives exact zeros.
        scores = stretch(scores)
        return separable_filter(scores, BINOMIAL, BINOMIAL, "reflect")


def _palette(counts: Tensor) -> Tensor:
    """For each of (B, 12³) bins, the rank of the nearest bin that is frequent enough to keep."""
    ordered, bins = counts.sort(descending=True, stable=True)
    total = counts.sum(1, keepdim=True)
    with_rarer = total - ordered.cumsum(1) + ordered
    ranks = torch.arange(_MOST_COLORS, device=counts.device)
    frequent = with_rarer[:, :_MOST_COLORS] >= _DROPPED_SHARE * total
    kept = (frequent | (ranks < _FEWEST_COLORS)) & (ordered[:, :_MOST_COLORS] > 0)

    # Squared distance first and rank second, so that a tie goes to the more frequent colour.
    steps = torch.arange(_SIDE, device=counts.device)[:, None]
    red, green, blue = (
        ((bins[:, None, :_MOST_COLORS] // unit % _SIDE - steps).square() * _MOST_COLORS).float()
        for unit in (_SIDE**2, _SIDE, 1)
    )
    red = torch.where(kept[:, None], red + ranks, torch.inf)
    order = (red[:, :, None] + green[:, None])[:, :, :, None] + blue[:, None, None]
    return order.amin(-1).flatten(1).long() % _MOST_COLORS


def _smoothed_contrast(lab: Tensor, counts: Tensor) -> Tensor:
    """(B, n) scores of (B, 3, n, 1) colours, each averaged with those of its nearest quarter."""
    distances = (lab - lab.mT).square_().sum(1).sqrt_()
    shares = counts.to(lab.dtype) / counts.sum(1, keepdim=True)
    contrast = (distances * shares[:, None]).sum(-1)

    used = counts[:, None] > 0
    quarter = ((used.sum(-1, keepdim=True) + 2) // 4).clamp_min(2)
    nearest, index = distances.where(used, torch.inf).topk(_MOST_COLORS // 4, largest=False)
    near = (torch.arange(_MOST_COLORS // 4, device=lab.device) < quarter) & nearest.isfinite()
    nearest = nearest.where(near, 0)
    weights = near * (1 - nearest / nearest.sum(-1, keepdim=True).clamp_min(1e-6)) / quarter
    return (weights * contrast.gather(1, index.flatten(1)).view(index.shape)).sum(-1)
