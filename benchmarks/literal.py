"""Both papers as one would first write them in torch: the baselines for the tuned detectors."""

import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.ops.backend import use_backend
from torchsal.ops.color import rgb_to_lab, rgb_to_ycbcr
from torchsal.ops.density import sample_positions
from torchsal.ops.resample import paint_patches
from torchsal.ops.wavelets import filter_bank, wavelet_bands


@use_backend("torch")
def multiscale_pca(images: Tensor, num_components: int = 4) -> Tensor:
    """`unfold`, a full L×L `eigh`, `cdist` and `topk`."""
    height, width = images.shape[-2:]
    planes, total = rgb_to_ycbcr(images / 255), 0
    for size in 30, 20, 10:
        patches = F.unfold(planes, size, stride=size).mT
        patches = patches - patches.mean(1, keepdim=True)
        features = torch.linalg.eigh(patches @ patches.mT).eigenvectors[..., -num_components:]
        rows, columns = (torch.arange(side // size).to(planes) for side in (height, width))
        centers = torch.cartesian_prod(rows, columns) * size / max(height, width)
        pairs = torch.cdist(features, features, 1) / (1 + torch.cdist(centers, centers))
        least = pairs.topk(min(101, len(centers)), largest=False).values[..., 1:]
        grid = (1 - torch.exp(-least.mean(-1))).view(-1, 1, len(rows), len(columns))
        total += paint_patches(grid, size, (height, width), "bilinear")
    return _stretch(total)


@use_backend("torch")
def non_redundancy(images: Tensor) -> Tensor:
    """`cdist` and `exp` over one whole band at a time."""
    height, width = images.shape[-2:]
    rows, columns = sample_positions(height, width, 300, 0, images.device).T
    lab, total = rgb_to_lab(images / 255), 0
    for band in wavelet_bands(lab, filter_bank("haar", 3), "approximation"):
        for plane in band.split(1, 1):
            windows = F.unfold(F.pad(plane - plane.mean(), (1, 1, 1, 1), "reflect"), 3).mT
            distances = torch.cdist(windows, windows[:, rows * width + columns])
            scores = 1 - torch.exp(-((distances / 90) ** 2)).mean(-1).view(plane.shape)
            scores = _stretch(scores, 0.01)
            total += scores * (scores - scores.mean((2, 3), keepdim=True)).relu()
    return _stretch(total)


def _stretch(maps: Tensor, least_range: float = 1e-30) -> Tensor:
    maps = maps - maps.amin((2, 3), keepdim=True)
    return maps / maps.amax((2, 3), keepdim=True).clamp_min(least_range)
