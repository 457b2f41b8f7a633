"""Finding the subject of an RGBA image, `(4, H, W)` uint8. Any other passes through."""

import torch
from torch import Tensor

_NEARLY_WHITE = 224
_FRAMED = 0.9  # a picture that fills this much of its bounding box is a photograph in a margin


def flatten(image: Tensor) -> Tensor:
    """`(3, H, W)` on white; or on black, if most of what is visible would vanish on white."""
    if len(image) < 4:
        return image
    visible = image[3] > 0
    pale = visible & (image[:3].amin(0) >= _NEARLY_WHITE)
    behind = 0 if 2 * pale.count_nonzero() > visible.count_nonzero() else 255
    alpha = image[3] / 255
    return torch.stack(
        [(plane.float() - behind).mul_(alpha).add_(behind).round_().byte() for plane in image[:3]]
    )


def with_shape(image: Tensor, saliency: Tensor) -> Tensor:
    """The map of what is visible. A shape on a clear ground is cut out already, and stays whole.

    The planes of a `Composition` may stand for the map. Only a shape changes those.
    """
    if len(image) < 4:
        return saliency
    visible = image[3] > 0
    border = torch.cat([visible[0], visible[-1], visible[:, 0], visible[:, -1]])
    rows, columns = (visible.any(dim).nonzero()[:, 0] for dim in (1, 0))
    if not len(rows):
        return torch.zeros_like(saliency)
    box = (rows[-1] - rows[0] + 1) * (columns[-1] - columns[0] + 1)
    is_shape = border.float().mean() < 0.5 and visible.count_nonzero() < _FRAMED * box
    if is_shape:
        return visible[None].float()
    return saliency * visible if saliency.shape == image[3:].shape else saliency
