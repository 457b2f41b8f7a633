"""The camera rests if it can, and otherwise follows smoothly."""

import numpy as np
import pytest
import torch

import torchsal
from torchsal.segment.camera import Camera

SIZE, WINDOW = (360, 640), (360, 202)


def views(middles, times=None, device="cpu"):
    """A red box 60 pixels wide, on grey, at a tenth of `SIZE`."""
    times = np.arange(len(middles)) / 16 if times is None else times
    for time, middle in zip(times, middles, strict=True):
        saliency = torch.zeros(1, 36, 64, device=device)
        saliency[:, 14:22] = (3.5 - (torch.arange(64) + 0.5 - middle / 10).abs()).clamp(0, 1)
        yield (
            time,
            0.5 + saliency * torch.tensor([0.5, -0.5, -0.5]).to(device)[:, None, None],
            saliency,
        )


def lefts(middles, **options):
    corners = Camera(SIZE, WINDOW).follow(views(middles, **options))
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


def test_of_two_subjects_it_holds_one():
    found = lefts(np.where(np.arange(48) // 2 % 2, 120, 520))
    assert np.ptp(found) == 0 and (holds(found, 120).all() or holds(found, 520).all())


def test_it_does_not_jump_after_a_frame_that_was_held_long():
    times = np.arange(64) / 16 + 60 * (np.arange(64) >= 32)
    found = lefts(np.where(times < 30, 120, 520), times=times)
    assert np.ptp(found) > 250 and np.diff(found).max() < np.ptp(found) / 3


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_still_figure_keeps_its_head_as_in_a_photograph(count):
    image = torch.full((3, 160, 90), 0.8)
    image[:, 30:150, 35:55] = torch.tensor([0.6, 0.1, 0.1])[:, None, None]
    saliency = torchsal.create("object")(image)
    corners = Camera((160, 90), (50, 90)).follow((t / 30, image, saliency) for t in range(count))
    top = torchsal.find_crop(image, size=(50, 90))[1].item()
    assert top < 30 and np.abs(corners - [top, 0]).max() <= 1
