"""The subject on a clear ground."""

from typing import Any

from torch import Tensor

from torchsal.draw.inputs import Images, Maps, each
from torchsal.draw.matting import matte


def cutout(images: Images, maps: Maps) -> Any:
    """Each image's subject on a clear ground, as `run --write cutout` writes it.

    The subject is where the map is above a half, less specks and pinholes. It is opaque, and its
    edge is freed of the ground's colour. Clear pixels are all zeros.

    Args:
        images: `(..., 3, 1 or 4, H, W)`, uint8 or float in [0, 1]; a PIL image; or a list of
            either. No pixel of an RGBA image becomes more opaque than it was.
        maps: `(..., 1, H, W)` or `(..., H, W)`: float in [0, 1], uint8 or bool. A list for a list.

    Returns:
        `(..., 4, H, W)` uint8 RGBA, not premultiplied, on the images' device; or a list of them.

    Raises:
        TypeError: The images or the maps are not of such a kind.
        ValueError: They do not match, or have another layout or range.

    Example:
        >>> image = torch.ones(3, 120, 160)
        >>> image[1:, 30:90, 20:70] = 0
        >>> rgba = cutout(image, torchsal.ObjectSaliency()(image))
        >>> rgba[:, 60, 40].tolist(), rgba[:, 60, 100].tolist()
        ([255, 0, 0, 255], [0, 0, 0, 0])
    """
    return each(_cut, images, maps, alpha=True)


def _cut(image: Tensor, saliency: Tensor) -> Tensor:
    return matte(image.cpu(), saliency.cpu()).to(image.device)
