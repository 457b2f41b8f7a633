"""VideoSaliency on clips that are made of photographs."""

import pytest
import torch

import torchsal
from tests.pictures import photograph
from torchsal import VideoSaliency

HEIGHT, WIDTH = 90, 160


def walk(places, pan=0, ground="coffee", subject="chelsea"):
    """A patch at these places across a ground that pans so many pixels a frame, and its masks."""
    wide = photograph(ground, HEIGHT, WIDTH + pan * len(places))
    frames = torch.stack([wide[..., pan * t : pan * t + WIDTH] for t in range(len(places))])
    masks = torch.zeros(len(places), 1, HEIGHT, WIDTH, dtype=torch.bool)
    for frame, mask, left in zip(frames, masks, places, strict=True):
        frame[:, 30:66, left : left + 30] = photograph(subject, 36, 30)
        mask[:, 30:66, left : left + 30] = True
    return frames, masks


def overlap(maps, masks):
    found = maps.cpu() > 0.5
    return ((found & masks).sum() / (found | masks).sum()).item()


def test_what_moves_is_found_where_the_still_detector_misses_it(device):
    frames, masks = walk(range(20, 34, 2), pan=1)
    maps = VideoSaliency()(frames.to(device))
    assert maps.device.type == torch.device(device).type
    assert overlap(maps, masks) > 0.7
    assert overlap(torchsal.create("object")(frames), masks) < 0.3


@pytest.mark.parametrize("name", ["object", "gaze"])
@pytest.mark.parametrize("length", [1, 3])
def test_a_still_clip_gives_the_still_map(name, length, device):
    frames = photograph().to(device).expand(length, -1, -1, -1)
    expected = torchsal.create(name)(frames)
    torch.testing.assert_close(VideoSaliency(name)(frames), expected, atol=1e-3, rtol=0)
