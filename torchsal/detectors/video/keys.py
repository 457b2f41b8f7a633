"""Key frames: a detector sees the middle one of each three, and the flow leads the others there."""

import torch
from torch import Tensor

from torchsal.detectors.features import Features, sample
from torchsal.detectors.figure import Regions
from torchsal.detectors.regions import with_features
from torchsal.detectors.video.motion import Motion


def keys_of(count: int) -> list[int]:
    """Among that many frames."""
    return [min(first + 1, count - 1) for first in range(0, count, 3)]


def flow_to_keys(motion: Motion) -> Tensor:
    """(B, 2, h, w): from each frame to its key frame."""
    count = len(motion.ahead)
    keys, ways = keys_of(count), {1: motion.ahead, 0: 0 * motion.ahead, -1: motion.back}
    return torch.stack([ways[keys[frame // 3] - frame][frame] for frame in range(count)])


def from_keys(values: Tensor, count: int) -> Tensor:
    """For each of that many frames, the values of its key frame."""
    return torch.stack([values[frame // 3] for frame in range(count)])


def with_key_features(
    regions: Regions, places: Tensor, to_key: Tensor, features: Features, boxes: Tensor | None
) -> Regions:
    """The regions lie at `places` in their frames. The features cover any `boxes` of the keys."""
    places = places + sample(to_key, places).flip(1)
    if boxes is not None:
        boxes = from_keys(boxes, len(places))
        places = (places + 0.5 - boxes[..., :1]) / boxes.diff() - 0.5
    grid, attention = (from_keys(x, len(places)) for x in features)
    return with_features(regions, grid, attention, places)
