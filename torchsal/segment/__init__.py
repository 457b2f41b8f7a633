"""Binary masks from saliency maps, and what crops go by.

Maps are `(..., 1, H, W)`, uint8 or float in [0, 1]. Masks are bool, of the same shape and on the
same device. A constant map gives an empty mask.
"""

from collections.abc import Callable

from torch import Tensor

from torchsal.segment.composition import Composition
from torchsal.segment.regions import mean_shift_regions
from torchsal.segment.thresholds import mean_shift, otsu, salient_regions, twice_mean

__all__ = [
    "METHODS",
    "Composition",
    "mean_shift",
    "mean_shift_regions",
    "otsu",
    "salient_regions",
    "twice_mean",
]

METHODS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "otsu": lambda maps, images: otsu(maps),
    "twice-mean": lambda maps, images: twice_mean(maps),
    "mean-shift": mean_shift,
}
"""Each rule by its name on the command line, as a function of the maps and their images."""
