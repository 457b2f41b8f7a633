"""What a crop should hold, as a photographer would see it. See docs/crops.md."""

from collections.abc import Sequence
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from torchsal.detectors.base import Common
from torchsal.detectors.gaze import GazeSaliency
from torchsal.detectors.inputs import as_tensor, undo_normalization
from torchsal.detectors.registry import create
from torchsal.ops.backend import use_backend
from torchsal.ops.color import rgb_to_lab
from torchsal.ops.maps import centered_gaussian, to_floats
from torchsal.ops.resample import fit, resize
from torchsal.ops.windows import quantiles

GAZE, CENTER, CENTER_SIGMA = 1.0, 2.2, 0.34  # weights beside the subject's 1; a share of the side
HEAD, UPRIGHT_HEAD = 0.25, 7.0  # the weight of any subject's top, and what an upright one adds
REACH, UPRIGHT_REACH = 0.1, 1.6  # how far above its map a head may be, in heights and in widths
SLENDER, STEEPNESS = 3.4, 6.0  # how slender a subject is that counts as half upright
HEAD_DEPTH, HEAD_WIDTH = 0.1, 0.45  # sigmas, in the subject's height and width
CLAIM = 0.25  # a place that is this likely to be the head counts as subject
CLEAR = 6.5  # in Lab units: a row with no greater step across it is clear ground

_WORKING_SIDE, _SIDE = 256, 64


class Composition(nn.Module):
    """What `find_crop` goes by when no detector is named: the subject, its top, and gaze.

    It takes images as a detector does, and gives `(..., 3, 64, 64)` planes over each: how much each
    place is worth, the subject with room for its head, and where people look.

    Args:
        subject: The name of the detector that finds the subject, which takes the other keywords.

    Raises:
        ValueError: The name is unknown, or a setting is bad.

    Example:
        >>> composition = Composition(mean=0.5, std=0.5)  # for images in [-1, 1]
        >>> torchsal.find_crop(-torch.ones(3, 60, 80), aspect=1, detector=composition).tolist()
        [10, 0, 70, 60]
    """

    def __init__(self, subject: str = "object", **common: Unpack[Common]) -> None:
        super().__init__()
        self.subject = create(subject, **common)
        self.gaze = GazeSaliency(False, check_range=False, backend=self.subject.backend)

    def forward(self, images: Tensor | Sequence[Tensor]) -> Any:
        if isinstance(images, list | tuple):
            return list(map(self, images))
        *batch, channels, height, width = (images := as_tensor(images)).shape
        small = _shrunk(images.detach().reshape(-1, channels, height, width))
        shown = to_floats(undo_normalization(small, self.subject.mean, self.subject.std))
        found = self.subject(small), self.gaze(shown), shown.expand(-1, 3, -1, -1)
        with torch.autocast(images.device.type, enabled=False), use_backend(self.subject.backend):
            planes = compose(*found, width / height)
        return planes.view(*batch, *planes.shape[1:])


def _shrunk(images: Tensor) -> Tensor:
    """Still uint8 if they were, since `mean` and `std` are for floats."""
    if max(size := images.shape[-2:]) <= _WORKING_SIDE:
        return images
    if images.is_floating_point():
        return resize(images.float(), fit(size, _WORKING_SIDE))
    return resize(images, fit(size, _WORKING_SIDE)).round_().byte()


def compose(subject: Tensor, gaze: Tensor, images: Tensor, aspect: float) -> Tensor:
    """`Composition`'s planes, from float images of this width / height and their maps."""
    subject, gaze, images = (resize(x, (_SIDE, _SIDE)) for x in (subject, gaze, images))
    steps = (torch.arange(_SIDE, dtype=gaze.dtype, device=gaze.device) + 0.5) / _SIDE
    down, across = steps[:, None], steps
    top, bottom = quantiles(subject.sum(3, keepdim=True).mT, (0.015, 0.985)).split(1, 3)
    left, right = quantiles(subject.sum(2, keepdim=True), (0.1, 0.9)).split(1, 3)
    height, width = (bottom - top).clamp(min=0.02), (right - left).clamp(min=0.02)
    # A tall frame says that its subject is upright, as much as the subject's own shape does.
    upright = torch.sigmoid(STEEPNESS * (height / (width * aspect**2 * SLENDER)).log())

    # The map of a person often ends at the collar or the belt. The head is then somewhere above,
    # though not beyond clear ground.
    depth = (down - top) / height
    middle = (_unit(subject * (-3 * depth.relu()).exp()) * across).sum((2, 3), keepdim=True)
    column = (-0.5 * ((across - middle) / (HEAD_WIDTH * width)).square()).exp()
    sharpest = (_steps_across(images) * column[..., 1:]).amax(3, keepdim=True)
    is_busy = (sharpest / CLEAR - 1).clamp(0, 1)
    is_joined = torch.where(depth > 0, 1, is_busy).flip(2).cummin(2).values.flip(2)
    reach = REACH * height + UPRIGHT_REACH * upright * width * aspect
    above = is_joined * ((down - top).clamp(max=0) / reach).exp()
    head = column * above * (-0.5 * (depth.relu() / HEAD_DEPTH).square()).exp()
    head = head * subject.amax((2, 3), keepdim=True)  # An empty map has none.

    center, looks = centered_gaussian((_SIDE, _SIDE), CENTER_SIGMA, gaze), (gaze + 0.02).sqrt()
    worth = _unit(subject * looks) + GAZE * _unit(gaze * center) + CENTER * _unit(center)
    worth = worth + (HEAD + UPRIGHT_HEAD * upright) * _unit(head * looks)
    is_claimed = (depth < 0) & (head * upright > CLAIM)
    return torch.cat([worth, torch.where(is_claimed, 1, subject), gaze], 1)


def _steps_across(images: Tensor) -> Tensor:
    """(B, 1, S, S - 1): how far each colour is from the next in its row, whatever the exposure."""
    lab = rgb_to_lab(images / images.amax((1, 2, 3), keepdim=True).clamp(min=0.05))
    return lab.diff().square().sum(1, keepdim=True).sqrt()


def _unit(planes: Tensor) -> Tensor:
    return planes / (planes.sum((-2, -1), keepdim=True) + 1e-9)
