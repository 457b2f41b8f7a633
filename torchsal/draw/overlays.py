"""Maps in heat colours."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from torchsal.detectors import settings
from torchsal.draw.inputs import Images, Maps, each
from torchsal.ops.dispatch import block_length


def overlay(images: Images, maps: Maps, *, opacity: float = 0.65) -> Any:
    """Each map in heat colours over its image, as `run --write overlay` writes it.

    Args:
        images: `(..., 3 or 1, H, W)`, uint8 or float in [0, 1]; a PIL image; or a list of either.
        maps: `(..., 1, H, W)` or `(..., H, W)`: float in [0, 1], uint8 or bool. A list for a list.
        opacity: Of the colours, from 0 to 1.

    Returns:
        `(..., 3, H, W)` uint8 on the images' device, or a list of them.

    Raises:
        TypeError: The images or the maps are not of such a kind.
        ValueError: They do not match, or have another layout or range.

    Example:
        >>> image = torchsal.io.read_image("photos/a.jpg")
        >>> overlay(image, torchsal.GazeSaliency()(image)).shape
        torch.Size([3, 48, 64])
    """
    if not 0 <= settings.finite("opacity", opacity) <= 1:
        raise ValueError(f"opacity must lie in [0, 1], got {opacity!r}")
    return each(functools.partial(_blend, opacity=opacity), images, maps, alpha=False)


def _blend(image: Tensor, saliency: Tensor, opacity: float) -> Tensor:
    blend, colors = image.new_empty(image.shape), _heat_colors().to(image.device)
    rows = block_length(3 * image.shape[2], image)
    strips = (planes.split(rows, 1) for planes in (blend, image, saliency))
    for out, part, levels in zip(*strips, strict=True):
        heat = F.embedding(levels[0].int(), colors).permute(2, 0, 1)
        out.copy_(part.float().lerp_(heat, opacity).round_())
    return blend


@functools.cache
def _heat_colors() -> Tensor:
    """(256, 3)."""
    from matplotlib import colormaps  # Slow to import, and only overlays need it.

    return torch.from_numpy(colormaps["inferno"](np.arange(256))[:, :3] * 255).float()
