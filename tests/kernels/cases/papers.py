"""The ops of `mspca` and `msnr`, and of the methods that their papers compare with."""

import pywt
import torch

from tests.pictures import drawings, noisy, photograph, photographs, random
from torchsal.ops import (
    bands,
    color,
    convolution,
    density,
    details,
    nearest,
    patches,
    pca,
    pyramid,
    responses,
    subspace,
)

_DB5 = tuple(pywt.Wavelet("db5").dec_lo)


def _patches(image, size):
    return patches.centered_patches(image[None], size), 4


def _windows(image, window, count, sigma):
    positions = (random(count, 2) * torch.tensor(image.shape[1:])).long()
    return color.rgb_to_lab(image)[None], positions, window, sigma


def _with_grad(planes, *others):
    return random(*planes.shape, seed=2) - 0.3, planes, *others


def _scores(height, width):
    """With ties at both ends of one plane, and another that spans too little."""
    scores = random(2, 6, height, width)
    scores[0, 1], scores[1, 2] = scores[0, 1].clamp(0.1, 0.8), scores[1, 2] / 20
    return scores, random(3), 0.1


def _pairs(queries, candidates, width, count, norm, levels=None):
    features = random(2, candidates, width)
    features = (features * levels).floor() if levels else features
    positions = random(candidates, 2, seed=1)
    return features[:, :queries], features, positions[:queries], positions, count, norm


def _pulled(queries, *others):
    return random(2, queries, seed=2) - 0.3, *_pairs(queries, *others)


def _system(length, width):
    rows = (random(2, length, width) - 0.5) * 0.8 ** torch.arange(width)
    _, lengths, axes = torch.linalg.svd(rows, full_matrices=False)
    axes, sources = axes[:, :2], random(2, 2, width, seed=1)
    sources[1, 1] = 0
    return rows, axes, lengths[:, :2, None] ** 2, sources - sources @ axes.mT @ axes


def _small():
    return photograph("coffee", 21, 30)


CASES = {
    "patches": (patches.centered_patches, lambda: (random(2, 3, 31, 47), 7), 1e-5),
    "excess": (bands.excess_sum, lambda: _scores(33, 35), 1e-5),
    "excess-tiny": (bands.excess_sum, lambda: _scores(2, 3), 1e-5),
    "pca-tall": (pca.leading_components, lambda: _patches(photograph("chelsea", 60, 70), 3), 1e-3),
    "pca-wide": (pca.leading_components, lambda: _patches(photograph("coffee", 60, 70), 11), 1e-3),
    "pca-noise": (pca.leading_components, lambda: (random(2, 45, 30) - 0.5, 5), 1e-3),
    "pca-full-rank": (pca.leading_components, lambda: (random(2, 9, 3) - 0.5, 3), 1e-3),
    "pca-rank-one": (
        pca.leading_components,
        lambda: _patches(drawings(40, 50)["checkerboard"], 10),
        1e-3,
    ),
    "pca-zeros": (pca.leading_components, lambda: (torch.zeros(1, 8, 12), 4), 0),
    "nearest": (nearest.nearest_sum, lambda: _pairs(9, 301, 11, 101, 1), 5e-4),
    "nearest-l2": (nearest.nearest_sum, lambda: _pairs(9, 77, 6, 10, 2), 5e-4),
    "nearest-all": (nearest.nearest_sum, lambda: _pairs(5, 13, 4, 13, 1), 5e-4),
    "nearest-ties": (nearest.nearest_sum, lambda: _pairs(9, 150, 2, 38, 1, levels=2), 5e-4),
    "nearest-alone": (nearest.nearest_sum, lambda: _pairs(1, 1, 1, 1, 1), 0),
    "nearest-gradients": (nearest.nearest_gradients, lambda: _pulled(9, 70, 5, 21, 1), 1e-5),
    "nearest-gradients-l2": (nearest.nearest_gradients, lambda: _pulled(9, 40, 3, 10, 2), 1e-5),
    "nearest-gradients-all": (nearest.nearest_gradients, lambda: _pulled(5, 13, 4, 13, 1), 1e-5),
    "resolve-tall": (pca.resolve_beyond, lambda: _system(45, 30), 3e-3),
    "resolve-wide": (pca.resolve_beyond, lambda: _system(9, 70), 3e-3),
    **{
        f"rarity-gradient-{sigma}": (
            density.rarity_gradient,
            lambda sigma=sigma, count=count: _with_grad(
                *_windows(_small()[:, :9], 3, count, sigma)
            ),
            tolerance,
        )
        for count, sigma, tolerance in ((40, 90.0, 5e-3), (7, 10.0, 1e-3))
    },
    "rarity": (density.rarity, lambda: _windows(_small(), 3, 40, 90.0), 3e-3),
    "rarity-noisy": (density.rarity, lambda: _windows(noisy(_small())[:, :9], 3, 40, 90.0), 3e-3),
    "rarity-faint": (density.rarity, lambda: _windows(0.9 + _small() / 250, 3, 40, 90.0), 3e-3),
    "rarity-narrow": (density.rarity, lambda: _windows(_small(), 3, 20, 2.0), 3e-3),
    "rarity-pixels": (density.rarity, lambda: _windows(_small(), 1, 33, 30.0), 3e-3),
}

CPU_CASES = {
    "nearest-l2-long": (nearest.nearest_sum, lambda: _pairs(70, 500, 2, 40, 2), 5e-4),
    "nearest-l2-ties": (nearest.nearest_sum, lambda: _pairs(9, 150, 2, 38, 2, levels=3), 5e-4),
    "bank": (convolution.correlate_bank, lambda: (random(2, 3, 41, 39), random(5, 3, 5, 5)), 1e-5),
    "bank-one": (
        convolution.correlate_bank,
        lambda: (random(1, 1, 35, 35), random(1, 1, 35, 35)),
        1e-5,
    ),
    "details": (details.detail_rarity, lambda: (photographs(21, 30)[:2], _DB5, 5), 1e-4),
    "details-grey": (
        details.detail_rarity,
        lambda: (random(1, 1, 3, 9).expand(-1, 3, -1, -1), _DB5, 4),
        1e-4,
    ),
    "subspace": (
        subspace.leading_subspace,
        lambda: _patches(photograph("chelsea", 99, 120), 4),
        1e-4,
    ),
    "subspace-narrow": (subspace.leading_subspace, lambda: (random(2, 9, 3) - 0.5, 3), 1e-4),
    "powers": (
        responses.power_sum,
        lambda: ((random(2, 3, 9, 7) * 9 - 4).round() ** 3 / 9, random(3) + 0.5, 1e-12),
        1e-5,
    ),
    "information": (responses.self_information, lambda: (random(2, 3, 9, 7), 12, 1e-6), 1e-6),
    "halve": (pyramid.halve, lambda: (random(2, 3, 21, 14), pyramid._BINOMIAL), 1e-6),
    "halve-thin": (pyramid.halve, lambda: (random(1, 1, 3).double(), pyramid._BINOMIAL), 1e-12),
    "patch-features": (pca.patch_features, lambda: (photographs(40, 70), 9, 3, True), 1e-3),
    "patch-features-few": (pca.patch_features, lambda: (random(2, 3, 9, 20), 9, 4, False), 1e-3),
    "patch-positions": (patches.patch_positions, lambda: (random(1, 1, 20, 31), 4), 1e-6),
    "patches-large": (patches.centered_patches, lambda: (random(1, 2, 70, 37), 35), 1e-5),
    "scales": (
        patches.paint_scales,
        lambda: (random(2, 78), (4, 9, 20), (25, 47), "bilinear"),
        1e-6,
    ),
    "rarity-one-row": (density.rarity, lambda: _windows(_small()[:, :1], 3, 9, 90.0), 3e-3),
    "rarity-gradient-one-column": (
        density.rarity_gradient,
        lambda: _with_grad(*_windows(_small()[..., :1], 3, 9, 90.0)),
        5e-3,
    ),
}
