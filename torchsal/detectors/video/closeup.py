"""A second look at a moving figure, in a box around it: smaller superpixels and finer features."""

import math

import torch
from torch import Tensor

from torchsal.detectors.features import Backbone, Features
from torchsal.detectors.figure import ON_FEATURES, Regions, find_figure
from torchsal.detectors.object import FEATURE_SCALE, exposure, lab_and_smooth, superpixels
from torchsal.detectors.regions import describe
from torchsal.detectors.video.keys import keys_of, with_key_features
from torchsal.detectors.video.mover import ramp
from torchsal.ops.frames import put_back, reframe
from torchsal.ops.resample import resize
from torchsal.ops.superpixels import paint, pool

REACH, MARGIN = 2.6, 0.04  # of the box from the figure's centre: in its sigmas, plus of the side
HINT = 6.0  # what the first look adds to the logarithm of the network's attention
AGREEMENT = 0.5, 0.7  # the two looks' IoU, over which the second comes to count,
TRUST = 0.75  # by up to this share


def box_around(figure: Tensor, regions: Regions) -> Tensor:
    """(B, 2, 2), as in `ops.frames`. That of an empty figure is the whole frame."""
    weights = regions.areas * figure + 1e-6
    weights = weights / weights.sum(2, keepdim=True)
    center = (weights * regions.positions).sum(2, keepdim=True)
    sigmas = (weights * (regions.positions - center).square()).sum(2, keepdim=True).sqrt()
    reach = REACH * sigmas + MARGIN
    return (torch.cat([center - reach, center + reach], 2) + 0.5).clamp(0, 1)


def look_closer(
    rough: Tensor, boxes: Tensor, images: Tensor, to_key: Tensor, backbone: Backbone
) -> Tensor:
    """Finer (B, 1, S, S) maps of the `rough` ones' figures, which lie in `boxes` of the images."""
    (side, grid), keys, gain = FEATURE_SCALE, keys_of(len(images)), exposure(images)
    crops = reframe(images, boxes)
    lab, canvas = lab_and_smooth(resize(crops, rough.shape[-2:]), gain, side)
    centers, areas = superpixels(lab, canvas, grid)
    regions = describe(centers, areas)
    planes = torch.cat([resize(x, (side // 2,) * 2) for x in (lab, reframe(rough, boxes))], 1)
    first = pool(planes, centers)[0][:, 5:].flatten(2)

    seen = torch.stack([(gain[key] * crops[key]).clamp(max=1) for key in keys])
    key_boxes = torch.stack([boxes[key] for key in keys])
    places = (regions.positions + 0.5) * boxes.diff() + boxes[..., :1] - 0.5
    features = _undistorted_features(seen, key_boxes, backbone)
    regions = with_key_features(regions, places, to_key, features, key_boxes)
    assert regions.attention is not None
    second = find_figure(regions._replace(attention=regions.attention + HINT * first), ON_FEATURES)

    # Alone in a box, the still detector may prefer something that does not move.
    found = second > 0.5
    common, both = ((regions.areas * x).sum(2, True) for x in (first * found, first + found))
    trust = TRUST * ramp(common / (both - common + 1e-6), *AGREEMENT)
    fine = put_back(resize(paint(canvas, centers, second.view_as(areas)), rough.shape[-2:]), boxes)
    return rough.lerp(fine, trust[..., None])


def _undistorted_features(crops: Tensor, boxes: Tensor, backbone: Backbone) -> Features:
    """Of crops that `reframe` stretched. Their shape is one of a few, which caches can hold."""
    tall, wide = boxes.diff().mean(0).flatten().tolist()
    stretch = 2 ** (round(2 * math.log2(tall / wide)) / 4)
    height, width = crops.shape[-2:]
    return backbone(resize(crops, (math.ceil(height * stretch), math.ceil(width / stretch))))
