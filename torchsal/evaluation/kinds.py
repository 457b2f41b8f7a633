"""Kinds of object, by which scores are split: a good mean can hide a kind that always fails."""

import numpy as np
from torch import Tensor

SMALL, LARGE, CROSSING = 0.08, 0.35, 0.05

#: What each kind means.
KINDS = {
    "small": f"under {SMALL:.0%} of the area",
    "medium": f"{SMALL:.0%} to {LARGE:.0%}",
    "large": f"over {LARGE:.0%}",
    "inside": f"on at most {CROSSING:.0%} of the border",
    "crossing": f"on over {CROSSING:.0%} of it",
}


def kinds_of_object(mask: Tensor) -> list[str]:
    """The size and the place of the object in a bool `(1, H, W)` mask; none if it is empty."""
    plane = mask.numpy(force=True)[0]  # NumPy counts ten times as fast.
    area = np.count_nonzero(plane) / plane.size
    if not area:
        return []
    border = np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]]).mean()
    size = "small" if area < SMALL else "large" if area > LARGE else "medium"
    return [size, "crossing" if border > CROSSING else "inside"]
