"""Where to crop."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from torchsal.detectors import settings
from torchsal.detectors.inputs import as_tensor
from torchsal.detectors.registry import shared_detector
from torchsal.ops.windows import best_windows, largest_window, quantiles
from torchsal.segment.composition import Composition

#: A subject that has the gaze to itself is centred. One that has no more than the rest of the image
#: may be a mistake: it may lose `DOUBT` of the side, or `DOUBT_ABOVE` if it cannot fit anyway.
CENTRING, DOUBT, DOUBT_ABOVE = 4.0, 0.3, 0.5
HEADROOM = 0.05  # of the window
_AT_EDGE = 0.013  # of the side
_STRAY = 0.005  # of a subject, at either end
_BESIDE = 0.03  # of the side: gaze this near to a subject is on it


def window_settings(
    size: int | Sequence[int] | None, aspect: float | None
) -> tuple[tuple[int, int] | None, float | None]:
    """A checked height and width, or a checked aspect."""
    if (size is None) == (aspect is None):
        raise ValueError(f"give one of size and aspect, got size={size!r}, aspect={aspect!r}")
    if size is None:
        return None, settings.positive("aspect", aspect)
    sides = settings.several("size", size, settings.integer, (1, 2))
    return (sides[0], sides[-1]), None


def window_size(
    image_size: Sequence[int], size: tuple[int, int] | None, aspect: float | None
) -> tuple[int, int]:
    """The height and width that `window_settings` give in an image."""
    height, width = image_size
    size = size or largest_window(height, width, aspect or 1)
    if size[0] > height or size[1] > width:
        raise ValueError(f"the window {size} does not fit in an image of {(height, width)}")
    return size


@torch.no_grad()
def find_crop(
    images: Any,
    aspect: float | None = None,
    *,
    size: int | Sequence[int] | None = None,
    detector: str | nn.Module | None = None,
) -> Tensor:
    """Find the best window of each image.

    It holds the whole subject if that fits, and otherwise its top, with headroom. Beyond that it
    goes where people look.

    Args:
        images: One `(3 or 1, H, W)` image, uint8 or float in [0, 1], or a PIL image; or a batch or
            a list of them.
        aspect: Take the largest window of this width / height.
        size: Instead of `aspect`, the window's side, or its height and width.
        detector: A name, or a module from images to maps. The window is then the one that holds
            the most of its map.

    Returns:
        int64 `(..., 4)` on the images' device: left, top, right and bottom, the last two excluded.

    Raises:
        TypeError: The images or the detector are not of such a kind.
        ValueError: The window does not fit, or the images have another layout or range.

    Example:
        >>> image = torch.ones(3, 120, 240)
        >>> image[1:, 30:90, 170:230] = 0
        >>> find_crop(image, aspect=1).tolist()
        [120, 0, 240, 120]
    """
    window = window_settings(size, aspect)
    module = _composition() if detector is None else shared_detector(detector)

    def boxes(batch: Tensor) -> Tensor:
        sizes = batch.shape[-2:], window_size(batch.shape[-2:], *window)
        return crop_boxes(module.to(batch.device)(batch), *sizes)

    if not isinstance(images, list | tuple):
        return boxes(as_tensor(images))
    found = [boxes(as_tensor(item)).view(-1, 4) for item in images]
    return torch.cat(found) if found else torch.empty(0, 4, dtype=torch.int64)


_composition = cache(Composition)


def crop_boxes(planes: Tensor, image_size: Sequence[int], window_size: Sequence[int]) -> Tensor:
    """`(..., 4)` boxes, from `Composition`'s planes or from `(..., 1, h, w)` maps of any size."""
    *batch, channels, rows, columns = planes.shape
    planes = planes.detach().reshape(-1, channels, rows, columns)
    sides = list(zip((rows, columns), image_size, window_size, strict=True))
    lengths = [max(1, round(window * cells / side)) for cells, side, window in sides]
    places = best_windows(planes[:, :1], *lengths)

    def start(dim: int) -> Tensor:
        cells, side, window = sides[dim]
        # As a share of the room that the window has, so that it can reach either edge.
        room, place = cells - lengths[dim], places[dim]
        pixel = place * ((side - window) / room) if room else place + (side - window) / 2
        if channels > 1:
            pixel = side * _around_subject(pixel / side, window / side, planes.sum(3 - dim), dim)
        return pixel.round().long().clamp(0, side - window)

    top, left = start(0), start(1)
    boxes = torch.stack([left, top, left + window_size[1], top + window_size[0]], 1)
    return boxes.view(*batch, 4)


def _around_subject(start: Tensor, length: float, profiles: Tensor, dim: int) -> Tensor:
    """Move a window down (0) or across (1) to hold the subject, or else its top. In shares."""
    _, subject, gaze = profiles.unbind(1)
    first, last = quantiles(subject, (_STRAY, 1 - _STRAY)).unbind(1)
    steps = (torch.arange(gaze.shape[1], device=gaze.device) + 0.5) / gaze.shape[1]
    is_elsewhere = (steps < first[:, None] - _BESIDE) | (steps > last[:, None] + _BESIDE)
    # How much it is looked at there, beside the mean. A subject that fills the side gets a half.
    looks = (gaze * is_elsewhere).sum(1) / (gaze.mean(1) + 1e-9)
    count = is_elsewhere.sum(1)
    doubt = torch.where(count > 0, looks / count, 0.5).clamp(max=1)
    spare = length - (last - first)
    margin = spare / 2 * (1 - doubt) ** CENTRING - DOUBT * doubt.square()
    whole = start.clamp(last + margin - length, first - margin)
    # One that runs out of the picture has no top to keep.
    top = (first - HEADROOM * length + DOUBT_ABOVE * doubt**4).where(first > _AT_EDGE, 1)
    part = start if dim else start.minimum(top)
    return torch.where(spare >= 0, whole, part)
