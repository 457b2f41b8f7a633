"""The saliency map as an extra channel."""

from typing import Any

import torch
from torch import nn
from torchvision.transforms import v2

from torchsal.detectors.registry import as_detector
from torchsal.ops.maps import to_bytes
from torchsal.transforms.sample import is_image, require_image, unwrap, wrap_like


class AppendSaliency(v2.Transform):
    """Turns `(..., C, H, W)` images into `(..., C + 1, H, W)`, with the map as the last channel.

    The map takes the image's dtype: 0 to 255 for uint8, [0, 1] for floats. Gradients flow through
    it. Masks, boxes and labels pass unchanged.

    Args:
        detector: A name, or a module from images to maps.

    Raises:
        TypeError: The sample has no image tensor, or `detector` is neither a name nor a module.
        ValueError: As the detector.

    Example:
        >>> AppendSaliency("mspca")(torch.rand(2, 3, 32, 32)).shape
        torch.Size([2, 4, 32, 32])
    """

    def __init__(self, detector: str | nn.Module = "object") -> None:
        super().__init__()
        self.detector = as_detector(detector)

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        require_image(flat_inputs)

    def transform(self, item: Any, params: dict[str, Any]) -> Any:
        if not is_image(item):
            return item
        images = unwrap(item)
        maps = self.detector(images)
        maps = to_bytes(maps) if images.dtype == torch.uint8 else maps.to(images.dtype)
        return wrap_like(torch.cat([images, maps], dim=-3), item)
