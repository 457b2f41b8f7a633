"""Cropping to the most salient window."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, Mask

from torchsal.detectors.registry import as_detector
from torchsal.ops.windows import crop_windows
from torchsal.segment.composition import Composition
from torchsal.segment.crops import crop_boxes, window_settings, window_size
from torchsal.transforms.sample import first_image, unwrap, wrap_like

# How many (x, y) points lead a box's numbers. The other formats have one, then sizes and an angle.
_POINTS = {"XYXY": 2, "XYXYXYXY": 4}
_TARGETS = (BoundingBoxes, KeyPoints, Mask)


class SaliencyCrop(v2.Transform):
    """Crops each of `(..., C, H, W)` images to the window that `find_crop` chooses.

    The sample's first image decides. Further images, masks, boxes and key points move along, and
    boxes are clamped to the window as in v2's own crops. With a batch, masks are stacked like the
    images; or boxes, key points and masks come in a list, with an entry for each image.

    Args:
        size: The window's side, or its height and width. A smaller image is an error.
        aspect: Instead of `size`, the largest window of this width / height.
        detector: A name, or a module from images to maps. The window is then the one that holds
            the most of its map.

    Raises:
        TypeError: The sample has no image tensor, or `detector` is neither a name nor a module.
        ValueError: The window does not fit, or a batch's targets do not match its images.

    Example:
        >>> SaliencyCrop(aspect=1, detector="mspca")(torch.rand(2, 3, 32, 48)).shape
        torch.Size([2, 3, 32, 32])
    """

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        *,
        aspect: float | None = None,
        detector: str | nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.size, self.aspect = window_settings(size, aspect)
        self.detector = Composition() if detector is None else as_detector(detector)

    def forward(self, *inputs: Any) -> Any:
        # v2's own forgets which list an item was in, and a mask's shape alone cannot tell.
        sample = inputs if len(inputs) > 1 else inputs[0]
        items, layout = tree_flatten(sample)
        chosen = self._needs_transform_list(items)
        params = self.make_params(list(itertools.compress(items, chosen)))
        corners = params["corners"]
        owners = _owners(sample, items, corners.shape[:-1])
        for place in itertools.compress(range(len(items)), chosen):
            own = corners.flatten(0, -2)[owners[place]] if place in owners else corners
            items[place] = self.transform(items[place], params | {"corners": own})
        return tree_unflatten(items, layout)

    @torch.no_grad()
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        image, image_size = first_image(flat_inputs), v2.query_size(flat_inputs)
        size = window_size(image_size, self.size, self.aspect)
        return {
            "size": size,
            "corners": crop_boxes(self.detector(image), image_size, size)[..., :2],
        }

    def transform(self, item: Any, params: dict[str, Any]) -> Any:
        size, corners = params["size"], params["corners"].to(item.device)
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


def _owners(sample: Any, items: list[Any], batch: torch.Size) -> dict[int, int]:
    """For each item that belongs to one image of a batch, by its place: that image's index."""
    targets = {place: item for place, item in enumerate(items) if isinstance(item, _TARGETS)}
    if not batch or not targets:
        return {}
    count = batch.numel()
    owners = {p: i for p, i in enumerate(_list_indices(sample, count)) if i is not None}
    rest = {place: item for place, item in targets.items() if place not in owners}
    boxes, points, masks = (
        [place for place, item in rest.items() if isinstance(item, kind)] for kind in _TARGETS
    )
    # Outside such a list, one of a kind for each image will do.
    groups = [group for group in (boxes, points) if group]
    if any(len(group) != count for group in groups):
        raise ValueError(
            f"a batch of {count} images needs a list of {count} BoundingBoxes or KeyPoints, "
            "one for each image"
        )
    stacked = all(rest[place].shape[:-2][: len(batch)] == batch for place in masks)
    if len(masks) == count and (groups or not stacked):
        groups.append(masks)
    return owners | {place: index for group in groups for index, place in enumerate(group)}


def _list_indices(node: Any, count: int) -> list[int | None]:
    """For each leaf, its index in the outermost list that holds targets for `count` images."""
    children, _ = tree_flatten(node, is_leaf=lambda child: child is not node)
    if len(children) == 1 and children[0] is node:
        return [None]
    leaves = [tree_flatten(child)[0] for child in children]
    if type(node) in (list, tuple) and len(node) == count and all(map(_is_one_images, leaves)):
        return [index for index, group in enumerate(leaves) for _ in group]
    return [index for child in children for index in _list_indices(child, count)]


def _is_one_images(leaves: list[Any]) -> bool:
    pictures = (leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.ndim > 3)
    return any(isinstance(leaf, _TARGETS) for leaf in leaves) and next(pictures, None) is None
