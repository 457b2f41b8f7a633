"""The ops of segmentation and the metrics."""

from tests.pictures import drawings, random
from torchsal.ops import distance, mean_shift

CASES = {}

CPU_CASES = {
    "distance": (distance.distance_transform, lambda: (random(2, 19, 23) > 0.95,), 1e-6),
    "mean-shift": (
        mean_shift.mean_shift_filter,
        lambda: (100 * drawings(21, 30)["tiles"] + random(3, 21, 30), 3, 10.0, 1e-6, 100),
        2e-3,
    ),
}
