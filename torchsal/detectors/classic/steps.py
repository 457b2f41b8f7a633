"""Steps that several of the methods take, on (B, C, H, W) planes."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import torch
from torch import Tensor

from torchsal.ops.filters import Filter, mirror
from torchsal.ops.maps import extremes
from torchsal.ops.resample import fit

BINOMIAL = Filter.centered((0.25, 0.5, 0.25))


def load_bank(name: str) -> dict[str, Tensor]:
    """The arrays that scripts/learn_filters.py wrote for this method, on the CPU."""
    with (files(__package__) / f"{name}.npz").open("rb") as file:
        return {key: torch.from_numpy(array) for key, array in np.load(file).items()}


def centered(planes: Tensor) -> Tensor:
    """Each plane less its mean, which keeps float32 precise on a bright image of low contrast."""
    return planes - planes.mean((-2, -1), keepdim=True)


def stretch_above(planes: Tensor, least_range: float) -> Tensor:
    """Stretch each plane as if it spanned at least `least_range`, so that noise stays small."""
    low, high = extremes(planes).split(1, -1)
    return (planes - low) / (high - low).clamp_min(least_range)


def fit_within(size: Sequence[int], longer_side: int) -> tuple[int, int]:
    """`size`, shrunk in proportion if it is longer than `longer_side`."""
    return fit(size, longer_side) if max(size) > longer_side else (size[0], size[1])


def room_for(planes: Tensor, side: int) -> Tensor:
    """Mirror small planes so far that an odd window leaves at most a quarter out at each edge."""
    margin = side // 2 - min(planes.shape[-2:]) // 4
    return mirror(planes, margin) if margin > 0 else planes


def fade_with(maps: Tensor, distances: Tensor) -> Tensor:
    """Fade maps linearly, to nothing where the distance is greatest."""
    return maps * (1 - distances / distances.amax((-2, -1), keepdim=True).clamp_min(1))
