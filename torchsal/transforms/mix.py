"""SaliencyMix (Uddin, Monira, Shin, Chung and Bae, ICLR 2021; arXiv:2006.01791)."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import v2

from torchsal.detectors import settings
from torchsal.detectors.registry import as_detector
from torchsal.ops.resample import fit, resize
from torchsal.ops.windows import best_windows, window_masks
from torchsal.transforms.sample import first_image, unwrap, wrap_like

_LONGEST_SEARCH = 768  # a box is placed on a map of at most this side


class SaliencyMix(v2.CutMix):
    """Pastes the most salient box of each image onto the next in the batch, and mixes their labels.

    Called like `v2.CutMix`, on `(B, C, H, W)` images and `(B,)` or `(B, classes)` labels; the
    labels come back as `(B, classes)` floats. Each image draws its own box size, and its label
    weight is that box's exact share of the area.

    Args:
        detector: A name, or a module from images to maps.
        alpha: A box's share of the area is drawn from Beta(alpha, alpha).
        num_classes: Needed unless the labels are `(B, classes)` already.
        labels_getter: As for `v2.CutMix`.

    Raises:
        TypeError: The sample has no image tensor, or `detector` is neither a name nor a module.
        ValueError: The images are not a batch, or the labels do not match them.

    Example:
        >>> mix = SaliencyMix("mspca", num_classes=10)
        >>> images, labels = mix(torch.rand(4, 3, 32, 32), torch.tensor([0, 1, 2, 3]))
        >>> labels.shape
        torch.Size([4, 10])
    """

    def __init__(
        self,
        detector: str | nn.Module = "object",
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: Callable[[Any], Tensor] | str = "default",
    ) -> None:
        super().__init__(
            alpha=settings.positive("alpha", alpha),
            num_classes=None
            if num_classes is None
            else settings.integer("num_classes", num_classes),
            labels_getter=labels_getter,
        )
        self.detector = as_detector(detector)

    @torch.no_grad()
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        images = first_image(flat_inputs)
        if images.ndim != 4:
            raise ValueError(f"expected a batch of shape (B, C, H, W), got {tuple(images.shape)}")
        height, width = images.shape[-2:]
        alpha = torch.full((len(images),), self.alpha, device=images.device)
        sides = torch.distributions.Beta(alpha, alpha, validate_args=False).sample().sqrt()
        heights, widths = (sides * height).round().long(), (sides * width).round().long()
        # The paper centres the box on the map's peak and clips it. A map of a whole object has a
        # plateau instead of a peak, so the box goes where it holds the most.
        tops, lefts = _best_places(self.detector(images), heights, widths)
        boxes = window_masks(tops, lefts, heights, widths, (height, width))
        shares = heights * widths / (height * width)
        return {"pasted": boxes[:, None].roll(1, 0), "shares": shares[:, None].roll(1, 0)}

    def transform(self, item: Any, params: dict[str, Any]) -> Any:
        if len(item) != len(params["shares"]):
            raise ValueError(
                f"a batch of {len(params['shares'])} has an item of shape {tuple(item.shape)}"
            )
        if item is not params["labels"]:
            return wrap_like(_paste(params["pasted"], unwrap(item)), item)
        labels = F.one_hot(item, self.num_classes) if item.ndim == 1 else item
        labels = labels if labels.is_floating_point() else labels.float()
        return labels.lerp(labels.roll(1, 0), params["shares"].to(labels))


def _best_places(maps: Tensor, heights: Tensor, widths: Tensor) -> tuple[Tensor, ...]:
    if max(size := maps.shape[-2:]) <= _LONGEST_SEARCH:
        return best_windows(maps, heights, widths)
    sides = list(zip((heights, widths), size, small := fit(size, _LONGEST_SEARCH), strict=True))
    places = best_windows(resize(maps, small), *(x * new // old for x, old, new in sides))
    pairs = zip(places, sides, strict=True)
    return tuple(torch.minimum(place * old // new, old - x) for place, (x, old, new) in pairs)


def _paste(pasted: Tensor, images: Tensor) -> Tensor:
    others = images.roll(1, 0)
    if images.dtype != torch.uint8:
        return torch.where(pasted, others, images)
    # The CPU's `where` is slow on bytes.
    return others.sub_(images).mul_(pasted.byte()).add_(images)
