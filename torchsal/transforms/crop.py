"""Cropping to the most salient window."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, Mask

from torchsal.detectors import settings
from torchsal.ops.windows import best_windows, crop_windows, largest_window
from torchsal.transforms.sample import as_detector, first_image, unwrap, wrap_like

# How many (x, y) points lead a box's numbers. The other formats have one, then sizes and an angle.
_POINTS = {"XYXY": 2, "XYXYXYXY": 4}


class SaliencyCrop(v2.Transform):
    """Crops each of `(..., C, H, W)` images to the window that holds the most saliency.

    The sample's first image decides. Further images, masks, boxes and key points move along, and
    boxes are clamped to the window as in v2's own crops. With a batch, masks are stacked like the
    images, or boxes, key points and masks all come as one object for each image, in order.

    Args:
        size: The window's side, or its height and width. A smaller image is an error.
        aspect: Instead of `size`, the largest window of this width / height.
        detector: A name, or a module from images to maps.

    Example:
        >>> SaliencyCrop(aspect=1, detector="mspca")(torch.rand(2, 3, 32, 48)).shape
        torch.Size([2, 3, 32, 32])
    """

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        *,
        aspect: float | None = None,
        detector: str | nn.Module = "object",
    ) -> None:
        super().__init__()
        if (size is None) == (aspect is None):
            raise ValueError(f"give one of size and aspect, got size={size!r}, aspect={aspect!r}")
        sides = () if size is None else settings.several("size", size, settings.integer, (1, 2))
        self.size = (sides[0], sides[-1]) if sides else None
        self.aspect = None if aspect is None else settings.positive("aspect", aspect)
        self.detector = as_detector(detector)

    @torch.no_grad()
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        maps = self.detector(first_image(flat_inputs))
        height, width = v2.query_size(flat_inputs)
        size = self.size or largest_window(height, width, self.aspect or 1)
        if size[0] > height or size[1] > width:
            raise ValueError(f"the window {size} does not fit in an image of {(height, width)}")
        tops, lefts = best_windows(maps.reshape(-1, 1, height, width), *size)
        corners = torch.stack([lefts, tops], dim=-1).view(*maps.shape[:-3], 2)
        return {"size": size, "corners": corners, "own": _own_corners(flat_inputs, corners)}

    def transform(self, item: Any, params: dict[str, Any]) -> Any:
        size = params["size"]
        corners = params["own"].get(id(item), params["corners"]).to(item.device)
        values = unwrap(item)
        if isinstance(item, KeyPoints):
            return wrap_like(values - corners.to(values.dtype), item, canvas_size=size)
        if isinstance(item, BoundingBoxes):
            shift = corners.repeat(_POINTS.get(item.format.name, 1)).to(values.dtype)
            moved = values - F.pad(shift, (0, values.shape[-1] - len(shift)))
            return v2.functional.clamp_bounding_boxes(wrap_like(moved, item, canvas_size=size))
        batch = corners.shape[:-1]
        if values.shape[:-2][: len(batch)] != batch:
            raise ValueError(f"a batch of {tuple(batch)} has an item of shape {tuple(item.shape)}")
        planes = values.reshape(
            batch.numel(), values.shape[len(batch) : -2].numel(), *values.shape[-2:]
        )
        lefts, tops = corners.reshape(-1, 2).unbind(1)
        return wrap_like(
            crop_windows(planes, tops, lefts, size).view(*item.shape[:-2], *size), item
        )


def _own_corners(items: list[Any], corners: Tensor) -> dict[int, Tensor]:
    """The corner of each item that belongs to one image of a batch, by the item's `id`."""
    if corners.ndim == 1:
        return {}
    corners = corners.flatten(0, -2)
    boxes, points, masks = (
        [item for item in items if isinstance(item, kind)]
        for kind in (BoundingBoxes, KeyPoints, Mask)
    )
    groups = [group for group in (boxes, points) if group]
    if any(len(group) != len(corners) for group in groups):
        raise ValueError(
            f"a batch of {len(corners)} images needs a list of {len(corners)} BoundingBoxes or "
            "KeyPoints, one for each image"
        )
    stacked = all(mask.ndim > 2 and len(mask) == len(corners) for mask in masks)
    if len(masks) == len(corners) > 1 and (groups or not stacked):
        groups.append(masks)
    return {
        id(item): corner for group in groups for item, corner in zip(group, corners, strict=True)
    }
