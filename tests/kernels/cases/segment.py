"""The ops of segmentation and the metrics."""

from tests.pictures import drawings, photograph, random
from torchsal.ops import distance, mean_shift, regions


def tiles(height, width):
    return 100 * drawings(height, width)["tiles"] + random(3, height, width)


CASES = {
    "mean-shift-small": (
        mean_shift.mean_shift_filter,
        lambda: (tiles(13, 15)[:, 7:, 6:], 2, 10.0, 1e-4, 5),
        2e-3,
    ),
}

CPU_CASES = {
    "distance": (distance.distance_transform, lambda: (random(2, 19, 23) > 0.95,), 1e-6),
    "mean-shift": (mean_shift.mean_shift_filter, lambda: (tiles(21, 30), 3, 10.0, 1e-6, 100), 2e-3),
    "regions": (regions.join_modes, lambda: (100 * photograph("coffee", 37, 45), 1, 5, 9), 0),
    "regions-tied": (regions.join_modes, lambda: ((3 * random(3, 19, 23)).floor(), 0.5, 0.9, 6), 0),
}
