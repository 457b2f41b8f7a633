"""What the transforms share: finding a sample's image, and keeping its type."""

from typing import Any

import PIL.Image
from torch import Tensor
from torchvision import tv_tensors

_NO_IMAGE = (
    "the sample holds no image tensor. Pass a (..., 3, H, W) tensor: v2.ToImage() makes one of a "
    "NumPy array or a PIL image"
)


def is_image(item: Any) -> bool:
    """Whether v2 takes this for an image, among the items that it hands to a transform."""
    if isinstance(item, PIL.Image.Image | tv_tensors.Video):
        raise TypeError(
            f"saliency transforms take image tensors, got {type(item).__name__}. "
            "Put v2.ToImage() before them, and pass a video as a batch of frames"
        )
    return isinstance(item, tv_tensors.Image) or not isinstance(item, tv_tensors.TVTensor)


def require_image(items: list[Any]) -> None:
    """Raise unless a sample has an image: v2 would pass a NumPy array through untouched."""
    first_image([item for item in items if isinstance(item, Tensor | PIL.Image.Image)])


def first_image(items: list[Any]) -> Tensor:
    """The image that decides for the whole sample, as a plain tensor."""
    images = [item for item in items if is_image(item)]
    if not images:
        raise TypeError(_NO_IMAGE)
    return unwrap(images[0])


def unwrap(item: Tensor) -> Tensor:
    """`item` as a plain tensor. One that is plain already must skip the call, to compile."""
    return item.as_subclass(Tensor) if isinstance(item, tv_tensors.TVTensor) else item


def wrap_like(result: Tensor, item: Tensor, **metadata: Any) -> Tensor:
    """`result` with the type of `item`, which tensor operations drop."""
    if isinstance(item, tv_tensors.TVTensor):
        return tv_tensors.wrap(result, like=item, **metadata)
    return result
