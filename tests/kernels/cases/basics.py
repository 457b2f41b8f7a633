"""Colour, filters, resampling and stretching."""

import torch

from tests.pictures import random
from torchsal.ops import color, contrast, filters, maps, overlapping, resample
from torchsal.ops.filters import Filter


def _filtered(height, width, border):
    return (
        random(2, height, width),
        Filter.gaussian(6, 2.0),
        Filter((0.1, -0.7, 0.4, 0.3), -5, 3),
        border,
    )


def _nearly_flat(height, width):
    images = torch.arange(9.0).view(3, 3, 1, 1).repeat(1, 1, height, width)
    images[1, 2, -1, -1] += 2
    images[2, 0, 0, 1] += 1e-6
    return images


def _contrasted():
    return (9 * random(11, 5, 7, seed=1)).round(), *(random(n, n) + random(n, n).T for n in (5, 7))


def _strays():
    return torch.tensor([-3, -0.0, 0.2, 1, 1.5, torch.nan, torch.inf, -torch.inf])


_MATRIX = ((0.5, 0.3, 0.2), (0.2, 0.7, 0.1), (0.0, 0.1, 0.9))


_HAAR = Filter((0.5, 0.5), -1, 2)


CASES = {
    "mix": (color.mix_channels, lambda: (random(2, 3, 33, 35), _MATRIX), 1e-6),
    "mix-to-one": (color.mix_channels, lambda: (random(3, 1, 1), _MATRIX[:1]), 1e-6),
    "lab": (color.lab, lambda: (random(2, 3, 47, 45) ** 3, _MATRIX), 1e-5),
    "lab-black": (color.lab, lambda: (random(3, 4, 4).round(), _MATRIX), 1e-5),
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
    "bilinear": (
        resample.resample,
        lambda: (random(1, 2, 13, 17), (5, 30), "bilinear", None),
        1e-5,
    ),
    "bicubic": (resample.resample, lambda: (random(1, 1, 6, 9), (11, 6), "bicubic", None), 1e-5),
    "steep": (resample.resample, lambda: (random(1, 1, 7, 5), (1, 1), "bilinear", None), 1e-5),
    "shrink-uint8": (
        resample.resample,
        lambda: ((255 * random(1, 1, 41, 67)).byte(), (9, 15), "bilinear", None),
        1e-5,
    ),
    "paint": (resample.resample, lambda: (random(2, 1, 2, 3), (20, 21), "bilinear", 7), 2e-6),
    "paint-one": (resample.resample, lambda: (random(1, 1, 1, 1), (5, 3), "bilinear", 3), 1e-6),
    "stretch": (maps.stretched, lambda: (random(2, 1, 33, 35) - 0.7, False), 1e-6),
    "stretch-ties": (maps.stretched, lambda: (_nearly_flat(3, 4).round(), False), 1e-6),
    "flat": (maps.is_flat, lambda: (_nearly_flat(70, 71), 1e-5), 0),
    "flat-bytes": (maps.is_flat, lambda: (_nearly_flat(3, 4).byte(), 1e-5), 0),
}

CPU_CASES = {
    "enlarge": (resample.resize_and_stretch, lambda: (random(2, 1, 7, 9) - 3, (45, 70)), 2e-6),
    "enlarge-a-little": (resample.resize_and_stretch, lambda: (random(1, 2, 2, 33), (3, 33)), 1e-6),
    **{
        f"{mode}-{height}x{width}": (
            resample.resample,
            lambda a=((height, width), mode, None): (random(2, 3, 23, 37), *a),
            1e-5,
        )
        for mode in ("bilinear", "bicubic")
        for height, width in ((1, 1), (10, 13), (50, 9), (23, 80), (47, 111))
    },
    "contrast": (contrast.contrast, _contrasted, 1e-6),
    "contrast-gradient": (
        contrast.contrast_gradient,
        lambda: (random(11, 5, 7), *_contrasted()),
        1e-5,
    ),
    "columns": (overlapping.patch_columns, lambda: (random(2, 3, 14, 19), 5, 3), 1e-6),
    "extremes": (maps.extremes, lambda: (random(2, 3, 5, 7) - 0.5,), 0),
    "extremes-large": (maps.extremes, lambda: (-random(2, 300, 250),), 0),
    "unit-floats": (maps.to_unit_range, lambda: (_strays(),), 0),
    "unit-bytes": (maps.to_unit_range, lambda: (torch.arange(256).byte(),), 0),
}
