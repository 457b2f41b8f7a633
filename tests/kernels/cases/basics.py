"""Colour, filters, resampling and stretching."""

from tests.pictures import random
from torchsal.ops import color, filters, resample
from torchsal.ops.filters import Filter


def _filtered(height, width, border):
    return (
        random(2, height, width),
        Filter.gaussian(6, 2.0),
        Filter((0.1, -0.7, 0.4, 0.3), -5, 3),
        border,
    )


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
}

CPU_CASES = {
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
