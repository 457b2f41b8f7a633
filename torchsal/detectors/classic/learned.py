"""What `aim` and `sun` share: filters from scripts/learn_filters.py, and the frame they leave."""

from importlib.resources import files

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def load_bank(name: str) -> dict[str, Tensor]:
    """The arrays of `name`.npz, on the CPU."""
    with (files(__package__) / f"{name}.npz").open("rb") as file:
        return {key: torch.from_numpy(array) for key, array in np.load(file).items()}


def framed(scores: Tensor, images: Tensor) -> Tensor:
    """Inner scores at the size of `images`, less their least value, which fills the frame."""
    frame = (images.shape[-1] - scores.shape[-1]) // 2
    return F.pad(scores - scores.amin((2, 3), keepdim=True), (frame,) * 4)
