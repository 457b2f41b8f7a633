"""Networks that return a list of grids, one for each stage, as timm's `features_only` models do."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.ops.constants import constant
from torchsal.ops.resample import resize

STRIDE, CELLS = 32, 196  # of a last stage: a network that takes any size gets about 448×448 pixels
SELECTIVITY = 5  # attention is this power of the length of the last stage's vectors

_LEAST_CELLS = 16
_MOST_ENLARGED = 2  # a small image gets fewer cells
_MOST_ELONGATED = 4  # a longer strip is squeezed


def is_timm(module: nn.Module) -> bool:
    """Whether this is a `features_only` model. In timm's others, `feature_info` is a list."""
    return hasattr(getattr(module, "feature_info", None), "reduction")


def timm_stages(model: Any, images: Tensor) -> list[Tensor]:
    """The (B, C, h, w) grids of RGB images in [0, 1], which the model gets as it expects them."""
    config = getattr(model, "pretrained_cfg", {})
    images = resize(images, _input_size(model, config, images.shape[-2:]))
    mean, std = (
        constant(config.get(name, (unchanged,)), images).view(-1, 1, 1)
        for name, unchanged in (("mean", 0), ("std", 1))
    )
    output = model((images - mean) / std)
    grids = list(output.values() if isinstance(output, dict) else output)
    is_channels_last = getattr(model, "output_fmt", None) == "NHWC"
    return [grid.movedim(-1, 1) for grid in grids] if is_channels_last else grids


def merge(stages: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """One grid from the last two stages, and attention to where the last responds most.

    The last knows what things are, and the one before it where they end. Earlier ones add nothing.
    """
    stages = stages[-2:]
    size = stages[0].shape[-2:]
    grid = torch.cat([resize(F.normalize(stage), size) for stage in stages], 1)
    response = resize(torch.linalg.vector_norm(stages[-1], dim=1, keepdim=True), size)
    peak = response.amax((2, 3), keepdim=True).clamp_min(1e-12)
    return grid, (response / peak) ** SELECTIVITY


def cell_grid(height: int, width: int, stride: int, most: int) -> tuple[int, int]:
    """Rows and columns of about `most` cells in the image's shape, each of `stride` pixels."""
    count = max(min(height * width * (_MOST_ENLARGED / stride) ** 2, most), _LEAST_CELLS)
    aspect = min(max(height / width, 1 / _MOST_ELONGATED), _MOST_ELONGATED)
    return round(math.sqrt(count * aspect)), round(math.sqrt(count / aspect))


def _input_size(model: nn.Module, config: dict[str, Any], size: Sequence[int]) -> Sequence[int]:
    # The configuration does not follow an `img_size=` that the model was created with.
    for part in model.modules():
        if isinstance(own := getattr(part, "img_size", None), tuple):
            return own
    if config.get("fixed_input_size"):
        return config["input_size"][-2:]
    return [STRIDE * cells for cells in cell_grid(size[0], size[1], STRIDE, CELLS)]
