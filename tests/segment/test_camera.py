"""The camera rests if it can, and otherwise follows smoothly."""

import numpy as np
import pytest
import torch

import torchsal
from torchsal.segment.camera import Camera

SIZE, WINDOW = (360, 640), (360, 202)


def redness(images):
    return (image[:1] - image[1:2] for image in images)


def lefts(middles, times=None, device="cpu", width=60):
    """The path that follows a red box on grey, seen at a tenth of `SIZE`."""
    times = np.arange(len(middles)) / 16 if times is None else times
    offsets = torch.arange(5, 640, 10) - torch.tensor(middles).float().view(-1, 1, 1, 1)
    boxes = torch.zeros(len(middles), 1, 36, 64)
    boxes[:, :, 14:22] = (0.5 + (width / 2 - offsets.abs()) / 10).clamp(0, 1)
    images = (0.5 + boxes * torch.tensor([0.5, -0.5, -0.5]).view(3, 1, 1)).to(device)
    corners = Camera(SIZE, WINDOW, redness).follow(zip(times, images, strict=True))
    assert corners.shape == (len(middles), 2) and not corners[:, 0].any()
    return corners[:, 1]


def holds(lefts, middles):
    return (lefts <= middles - 30) & (middles + 30 <= lefts + WINDOW[1])


def test_it_stays_still_for_a_subject_that_sways_and_a_map_that_slips(device):
    middles = 450 + 15 * np.sin(np.arange(48) / 3)
    found = lefts(np.where(np.arange(48) // 2 == 10, 80, middles), device=device)
    assert np.ptp(found) == 0 and holds(found, middles).all()


def test_it_pans_with_a_subject_that_walks_and_rests_when_that_does():
    middles = np.interp(np.arange(96), [24, 72], [150, 500])
    found = lefts(middles)
    assert holds(found, middles).all()
    assert np.ptp(found[:12]) == np.ptp(found[-12:]) == 0
    assert np.diff(found).min() >= 0 and np.abs(np.diff(found, 2)).max() <= 2


def test_it_cuts_nothing_off_a_subject_that_just_fits():
    (left,) = set(lefts(np.full(4, 130), width=190))
    assert 225 - WINDOW[1] <= left <= 35


def test_it_does_not_creep_after_a_subject_that_is_wider_than_the_window():
    assert np.ptp(lefts(300 + 8 * np.sin(np.arange(64) / 8), width=200)) == 0


def test_of_two_subjects_it_holds_one():
    found = lefts(np.where(np.arange(48) // 4 % 2, 120, 520))
    assert np.ptp(found) == 0 and (holds(found, 120).all() or holds(found, 520).all())


def test_it_does_not_jump_after_a_frame_that_was_held_long():
    times = np.arange(64) / 16 + 60 * (np.arange(64) >= 32)
    found = lefts(np.where(times < 30, 120, 520), times=times)
    assert np.ptp(found) > 250 and np.diff(found).max() < np.ptp(found) / 3


@pytest.mark.parametrize("count", [1, 9])
def test_a_still_figure_keeps_its_head_as_in_a_photograph(count):
    image = torch.full((3, 160, 90), 0.8)
    image[:, 30:150, 35:55] = torch.tensor([0.6, 0.1, 0.1])[:, None, None]
    camera = Camera((160, 90), (50, 90), torchsal.VideoSaliency().stream)
    corners = camera.follow((time / 30, image) for time in range(count))
    top = torchsal.find_crop(image, size=(50, 90))[1].item()
    assert top < 30 and np.abs(corners - [top, 0]).max() <= 1
