"""The maps of one shot, a chunk of frames at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.detectors.base import Detector
from torchsal.detectors.figure import Regions
from torchsal.detectors.inputs import check_scores, to_working
from torchsal.detectors.object import (
    FEATURE_SCALE,
    ObjectSaliency,
    exposure,
    lab_and_smooth,
    superpixels,
)
from torchsal.detectors.regions import describe
from torchsal.detectors.video.closeup import box_around, look_closer
from torchsal.detectors.video.keys import flow_to_keys, from_keys, keys_of, with_key_features
from torchsal.detectors.video.motion import ForeignFlow, Motion, flow_size, measure_motion
from torchsal.detectors.video.mover import ON_COLOR, ON_FEATURES, Cue, find_mover, motion_cue, ramp
from torchsal.detectors.video.tracks import accumulate, track
from torchsal.ops.backend import use_backend
from torchsal.ops.filters import gaussian_blur
from torchsal.ops.flow import warp
from torchsal.ops.maps import stretch
from torchsal.ops.resample import resize
from torchsal.ops.startup import load_linalg
from torchsal.ops.superpixels import paint, pool

CHUNK = 6  # frames

#: How far a map goes in each frame towards the moving figure, or towards the still detector's.
MOVING_RATE, STILL_RATE = 0.7, 0.2
NEW_VIEW = 0.12  # the latter goes all the way if the camera moves by this share of the side
LASTING = 0.25, 0.5  # the share of two chunks' frames with motion, over which a figure takes hold
PATIENCE = 0.994  # the share of a pausing figure's hold on the map that lasts a chunk
#: In a map that is not of objects, the figure is blurred by this and multiplied by up to that.
BLUR, EMPHASIS = 0.03, 8.0


class Chunk(NamedTuple):
    """What each of B frames shows by itself and beside its two neighbours."""

    frames: Tensor
    working: Tensor  # the frames as the still detector gets them,
    still: Tensor  # and its scores
    canvas: Tensor  # (B, 3, S, S): the colours on which superpixels are painted
    centers: Tensor
    regions: Regions
    cue: Cue
    votes: Tensor  # (B, 3, N): 1, the cue and the still map, each times the frame's clarity
    flows: Tensor  # (B, 4, N): the superpixels' flow ahead and back
    back: Tensor  # the dense flow back,
    to_key: Tensor  # and to the key frame


class Past(NamedTuple):
    """All that a shot keeps of its finished frames. It is of the last of them."""

    centers: Tensor
    votes: Tensor  # accumulated
    scores: Tensor
    hold: Tensor  # how firmly a moving figure holds the map, from 0 to 1


def follow(
    frames: Iterator[Tensor], detector: Detector, flow: ForeignFlow | None
) -> Iterator[Tensor]:
    """The map of each of a shot's frames."""
    waiting: list[Chunk] = []
    past = None
    for window in chain(_windows(frames), [None]):
        # Not around the `yield`, where they would reach the caller.
        with _settings(detector, (window or waiting[0].frames)[0]):
            waiting += [_observe(window, detector, flow)] if window else []
            if window and len(waiting) == 1:
                continue
            maps, past = _conclude(waiting, past, detector)
        del waiting[0]
        yield from maps


def _windows(frames: Iterator[Tensor]) -> Iterator[list[Tensor]]:
    """Chunks of frames between their two neighbours. A shot's ends repeat."""
    window = 2 * [next(frames)]
    while len(window := window[-2:] + list(islice(frames, CHUNK))) == CHUNK + 2:
        yield window
    yield window + window[-1:]


@contextlib.contextmanager
def _settings(detector: Detector, frame: Tensor) -> Iterator[None]:
    load_linalg(frame)
    full_precision = torch.autocast(frame.device.type, enabled=False)
    with torch.no_grad(), full_precision, use_backend(detector.backend):
        yield


def _observe(window: Sequence[Tensor], detector: Detector, flow: ForeignFlow | None) -> Chunk:
    clip = torch.stack(list(window))
    frames, (side, grid) = clip[1:-1], FEATURE_SCALE
    motion, has_two_ways = measure_motion(to_working(clip, flow_size(*clip.shape[-2:])), flow)
    working = detector._prepare(frames)
    square = to_working(working if min(working.shape[-2:]) >= side else frames, (side, side))
    lab, canvas = lab_and_smooth(square, exposure(square), side)
    centers, areas = superpixels(lab, canvas, grid)
    to_key = flow_to_keys(motion)
    still, regions = _consult(detector, working, to_key, describe(centers, areas))

    planes = torch.cat([resize(x, (side // 2,) * 2) for x in (lab, *motion, stretch(still))], 1)
    means = pool(planes, centers)[0][:, 5:].flatten(2)
    pooled, marked = Motion(*means[:, :-1].split([x.shape[1] for x in motion], 1)), means[:, -1:]
    cue = motion_cue(regions, pooled, has_two_ways)
    votes = cue.clarity * torch.cat([torch.ones_like(marked), cue.moves, marked], 1)
    flows = means[:, :4], motion.back, to_key
    return Chunk(frames, working, still, canvas, centers, regions, cue, votes, *flows)


def _consult(
    detector: Detector, working: Tensor, to_key: Tensor, regions: Regions
) -> tuple[Tensor, Regions]:
    """The still detector's scores for each frame, and the regions with any features of its."""
    seen = torch.stack([working[key] for key in keys_of(len(working))])
    if isinstance(detector, ObjectSaliency):
        scores, features, boxes = detector._survey(seen)
    else:
        scores, features = check_scores(detector.score(seen), seen, type(detector)), None
    if features:
        regions = with_key_features(regions, regions.positions, to_key, features, boxes)
    return warp(from_keys(scores, len(working)), to_key), regions


def _conclude(chunks: list[Chunk], past: Past | None, detector: Detector) -> tuple[Tensor, Past]:
    """The maps of the first chunk, given the next one too if there is any."""
    now, count = chunks[0], len(chunks[0].frames)
    recipe = ON_COLOR if now.regions.attention is None else ON_FEATURES
    centers, votes, flows, activity = (
        torch.cat(x)
        for x in zip(*((c.centers, c.votes, c.flows, c.cue.activity) for c in chunks), strict=True)
    )
    earlier = torch.cat([(past or now).centers[:1], now.centers[:-1]])
    back = track(now.centers, now.flows[:, 2:], earlier)
    ahead = track(centers, flows[:, :2], centers.roll(-1, 0))
    so_far = accumulate(now.votes, back, range(count), recipe.memory, past and past.votes)
    to_come = accumulate(votes, ahead, reversed(range(len(votes))), recipe.foresight)[::-1][:count]
    weight, moves, marked = (torch.stack(so_far) + torch.stack(to_come) - now.votes).split(1, 1)
    figure = find_mover(now.regions, now.cue.velocity, moves / weight, marked / weight, recipe)

    hold = ramp(activity.mean(0), *LASTING)
    hold = hold if past is None else torch.maximum(hold, PATIENCE * past.hold)
    rates = MOVING_RATE * hold * activity[:count]

    painted = paint(now.canvas, now.centers, figure.view_as(now.centers[:, :1]))
    if isinstance(detector, ObjectSaliency):
        moving = resize(painted, now.still.shape[-2:])
        if detector.features and hold > 0:
            boxes = box_around(figure, now.regions)
            moving = look_closer(moving, boxes, now.working, now.to_key, detector.features)
    else:
        boost = resize(gaussian_blur(resize(painted, (48, 48)), BLUR), now.still.shape[-2:])
        low = now.still.amin((2, 3), keepdim=True)
        moving = now.still + (now.still - low) * (EMPHASIS - 1) * boost

    travel = now.flows[:, 2:].mean(2, keepdim=True).norm(dim=1, keepdim=True)
    still_rates = (1 - hold) * (STILL_RATE + travel / NEW_VIEW).clamp(max=1)
    scores = [now.still[:1].lerp(moving[:1], hold) if past is None else past.scores]
    for frame in range(count):
        carried = warp(scores[-1], now.back[frame, None])
        carried.lerp_(now.still[frame], still_rates[frame])
        scores.append(carried.lerp_(moving[frame], rates[frame]))
    maps = detector._finish(torch.cat(scores[1:]), now.working, now.frames)
    return maps, Past(now.centers[-1:], so_far[-1], scores[-1], hold)
