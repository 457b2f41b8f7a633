"""Arguments at awkward sizes for each op that has kernels, and how closely a kernel must agree."""

from unittest import mock

import torch

from tests.pictures import drawings, noisy, photograph, random
from torchsal import kernels
from torchsal.ops import (
    color,
    density,
    distance,
    edges,
    filters,
    graph,
    maps,
    mean_shift,
    nearest,
    patches,
    pca,
    resample,
    superpixels,
)
from torchsal.ops.backend import use_backend
from torchsal.ops.dispatch import BINDINGS
from torchsal.ops.filters import Filter


def _patches(image, size):
    return patches.centered_patches(image[None], size), 4


def _windows(image, window, count, sigma):
    planes = color.rgb_to_lab(image)
    windows = planes.unfold(1, window, 1).unfold(2, window, 1).flatten(1, 2).flatten(2)
    chosen = (random(count) * windows.shape[1]).long()
    return planes, windows[:, chosen], sigma


def _pairs(queries, candidates, width, count, norm, levels=None):
    features = random(2, candidates, width)
    features = (features * levels).floor() if levels else features
    positions = random(candidates, 2, seed=1)
    return features[:, :queries], features, positions[:queries], positions, count, norm


def _filtered(height, width, border):
    return (
        random(2, height, width),
        Filter.gaussian(6, 2.0),
        Filter((0.1, -0.7, 0.4, 0.3), -5, 3),
        border,
    )


def _superpixels(channels, size, grid):
    planes = 30 * random(2, channels, size, size)
    offsets, colors = random(2, 2, grid, grid) - 0.5, 30 * random(2, 4, grid, grid, seed=1)
    return planes, torch.cat([offsets, colors], 1)


def _painted(size, grid):
    return *_superpixels(3, size, grid), random(2, 1, grid, grid)


def _links(grid, radius, leak):
    weights = random(2, 1, grid, grid) ** 4
    links = graph.neighbors(weights, radius)[:, 0] * weights[:, None]
    return links, leak * (0.1 + random(2, 1, grid, grid, seed=1))


def _symmetric(count):
    return random(2, count, count) + random(2, count, count).mT


def _levels(count):
    areas = random(2, 1, count, seed=2)
    return random(2, 3, count), areas / areas.mean(2, keepdim=True), random(3, 1), 0.4, 25.0


def _fit_and_images(channels, height, width, white):
    """With stretches that are 0 or 1 for any colour."""
    fit, images = random(2, 4, 9, 12) - 0.5, random(2, channels, height, width, seed=1)
    fit[:, 3] += torch.linspace(-4, 6, 12)
    return fit, images if white == 1 else (white * images).byte(), 0.9, 2.0


def _is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def _small():
    return photograph("coffee", 21, 30)


_MATRIX = ((0.5, 0.3, 0.2), (0.2, 0.7, 0.1), (0.0, 0.1, 0.9))
_HAAR = Filter((0.5, 0.5), -1, 2)

# name: (op, its arguments, the largest error as a share of the largest result)
CASES = {
    "mix": (color.mix_channels, lambda: (random(2, 3, 33, 35), _MATRIX), 1e-6),
    "mix-to-one": (color.mix_channels, lambda: (random(3, 1, 1), _MATRIX[:1]), 1e-6),
    "lab": (color.lab, lambda: (random(2, 3, 47, 45) ** 3, _MATRIX), 1e-5),
    "lab-black": (color.lab, lambda: (random(3, 4, 4).round(), _MATRIX), 1e-5),
    "patches": (patches.centered_patches, lambda: (random(2, 3, 31, 47), 7), 1e-5),
    "excess": (maps.excess_sum, lambda: (random(2, 3, 33, 35), random(2, 3, 1, 3)), 1e-6),
    "haar": (
        filters.separable_filter,
        lambda: (random(2, 3, 9, 131), _HAAR, _HAAR, "reflect"),
        1e-6,
    ),
    **{
        f"{border}-{size}": (
            filters.separable_filter,
            lambda a=(*size, border): _filtered(*a),
            1e-5,
        )
        for border in ("reflect", "symmetric", "replicate", "zeros")
        for size in ((11, 17), (1, 2))
    },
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
    "indices": (nearest.nearest_indices, lambda: _pairs(9, 301, 11, 101, 1), 0),
    "indices-all": (nearest.nearest_indices, lambda: _pairs(5, 13, 3, 13, 2), 0),
    "rarity-gradients": (
        density.rarity_gradients,
        lambda: (random(3, 19, 28) - 0.5, *_windows(_small(), 3, 7, 40.0)),
        1e-5,
    ),
    "rarity": (density.rarity, lambda: _windows(_small(), 3, 40, 90.0), 3e-3),
    "rarity-noisy": (density.rarity, lambda: _windows(noisy(_small())[:, :9], 3, 40, 90.0), 3e-3),
    "rarity-faint": (density.rarity, lambda: _windows(0.9 + _small() / 250, 3, 40, 90.0), 3e-3),
    "rarity-narrow": (density.rarity, lambda: _windows(_small(), 3, 20, 2.0), 3e-3),
    "rarity-pixels": (density.rarity, lambda: _windows(_small(), 1, 33, 30.0), 3e-3),
    "pool": (superpixels.pool, lambda: _superpixels(7, 9, 3), 1e-5),
    "superpixel-paint": (superpixels.paint, lambda: _painted(10, 2), 1e-5),
}

CPU_CASES = {
    "distance": (distance.distance_transform, lambda: (random(2, 19, 23) > 0.95,), 1e-6),
    "mean-shift": (
        mean_shift.mean_shift_filter,
        lambda: (100 * drawings(21, 30)["tiles"] + random(3, 21, 30), 3, 10.0, 1e-6, 100),
        2e-3,
    ),
    "pool-large": (superpixels.pool, lambda: _superpixels(3, 96, 16), 1e-5),
    "pool-one-pixel": (superpixels.pool, lambda: _superpixels(4, 1, 1), 1e-5),
    "superpixel-paint-large": (superpixels.paint, lambda: _painted(91, 13), 1e-5),
    "likeness": (graph.likeness, lambda: (3 * random(2, 7, 45) - 1.5,), 1e-5),
    "sums": (graph.weighted_sums, lambda: (_symmetric(45), random(2, 5, 45)), 1e-5),
    "sums-of-one": (graph.weighted_sums, lambda: (_symmetric(1), random(2, 1, 1)), 1e-5),
    "cut": (graph.cut, lambda: _levels(45), 1e-4),
    "cut-flat": (graph.cut, lambda: _levels(1), 1e-4),
    "link": (graph.link, lambda: (2 * random(2, 6, 7, 7), random(2, 1, 7, 7), 1e-3, 2), 1e-5),
    "link-all": (graph.link, lambda: (random(2, 3, 2, 2), random(2, 1, 2, 2), 0.1, 2), 1e-5),
    "severed": (graph.severed, lambda: (_links(7, 2, 0)[0], random(2, 3, 49)), 1e-5),
    "severed-all": (graph.severed, lambda: (_links(2, 2, 0)[0], random(2, 1, 4)), 1e-5),
    "moments": (edges.block_moments, lambda: (random(2, 1, 10, 38), random(2, 3, 10, 38)), 1e-6),
    "regress": (edges.regress, lambda: (random(2, 8, 5, 19), 0.1 + random(2, 1, 1, 1)), 1e-5),
    **{
        f"apply-{shape}": (edges.apply_to_colors, lambda s=shape: _fit_and_images(*s), 2e-5)
        for shape in ((3, 50, 71, 255), (1, 9, 200, 1), (3, 4, 3, 1), (1, 1, 1, 255))
    },
    "diffusion": (graph.diffusion_matrix, lambda: _links(7, 2, 0.01), 1e-5),
    "diffusion-tight": (graph.diffusion_matrix, lambda: _links(16, 1, 1e-6), 1e-5),
    "diffusion-all-linked": (graph.diffusion_matrix, lambda: _links(2, 2, 0.01), 1e-5),
    **{
        f"{mode}-{height}x{width}": (
            resample.interpolate,
            lambda a=(height, width, mode): (random(2, 3, 23, 37), *a),
            1e-5,
        )
        for mode in ("bilinear", "bicubic")
        for height, width in ((1, 1), (10, 13), (50, 9), (23, 80), (47, 111))
    },
    "shrink-uint8": (
        resample.interpolate,
        lambda: ((255 * random(1, 3, 41, 67)).byte(), 9, 15, "bilinear"),
        1e-5,
    ),
    "paint": (resample.paint_patches, lambda: (random(2, 1, 4, 6), 7, (34, 42), "bilinear"), 1e-6),
    "paint-one": (
        resample.paint_patches,
        lambda: (random(1, 1, 1, 1), 3, (5, 3), "bilinear"),
        1e-6,
    ),
}


def check(name, device, kernels_of=None):
    """Compare an op's kernel with its definition in float64. The op itself has to call it."""
    op, make_arguments, tolerance = (CASES | CPU_CASES)[name]
    definition, names = BINDINGS[op]
    kind, results = kernels_of or torch.device(device).type, []
    kernel = kernels.resolve(names[kind], kind)

    def watched(*arguments):
        results.append(kernel(*arguments))
        return results[-1]

    with use_backend("torch"):
        arguments = make_arguments()
        expected = definition(*(x.double() if _is_float(x) else x for x in arguments))
    with mock.patch.object(kernels, "load", return_value=watched) as load:
        actual = op(*(x.to(device) if torch.is_tensor(x) else x for x in arguments))
    assert load.call_args.args[2] is definition and actual is results[0], "the kernel did not run"
    several = isinstance(expected, tuple)
    for got, wanted in zip(actual, expected, strict=True) if several else [(actual, expected)]:
        got = got.cpu().to(wanted.dtype)
        if op is pca.leading_components:
            got = got * torch.where((got * wanted).sum(1, keepdim=True) < 0, -1, 1)
        torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance * wanted.abs().max().item())
