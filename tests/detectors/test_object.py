import pytest
import torch

import torchsal
from tests.pictures import noisy, photograph, random

RED, GREEN, BLACK, WHITE = (0.8, 0.2, 0.2), (0.2, 0.6, 0.2), (0, 0, 0), (1, 1, 1)


def discs(height, width, *places):
    """A (1, H, W) mask of discs, each given as (y, x, radius) in shares of the height."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    inside = [torch.hypot(y / height - cy, x / height - cx) < radius for cy, cx, radius in places]
    return torch.stack(inside).any(0, keepdim=True)


def drawn(mask, figure, ground):
    colors = torch.tensor([figure, ground], dtype=torch.float32)[..., None, None]
    return torch.where(mask, *colors)


def overlap(maps, mask):
    found = maps.cpu() > 0.5
    return (found & mask).sum() / (found | mask).sum()


@pytest.mark.parametrize(("figure", "ground"), [(RED, GREEN), (GREEN, RED), (BLACK, WHITE)])
@pytest.mark.parametrize(
    "places",
    [[(0.5, 0.65, 0.25)], [(0.27, 0.27, 0.14)], [(0.33, 0.33, 0.15), (0.67, 1.0, 0.15)]],
    ids=["central", "in a corner", "two"],
)
def test_object_finds_whole_discs(places, figure, ground, device):
    mask = discs(150, 200, *places)
    image = drawn(mask, figure, ground).to(device)
    assert overlap(torchsal.ObjectSaliency()(image), mask) > 0.85


@pytest.mark.parametrize(("height", "least"), [(30, 0.8), (90, 0.9), (300, 0.95), (600, 0.97)])
def test_object_works_at_every_scale(height, least, device):
    mask = discs(height, height * 4 // 3, (0.45, 0.6, 0.25))
    assert overlap(torchsal.ObjectSaliency()(drawn(mask, RED, GREEN).to(device)), mask) > least


def test_object_sees_through_noise():
    mask = discs(300, 400, (0.45, 0.6, 0.25))
    assert overlap(torchsal.ObjectSaliency()(noisy(drawn(mask, RED, GREEN))), mask) > 0.9


def test_object_finds_a_texture_of_the_grounds_own_color():
    mask = discs(192, 192, (0.5, 0.45, 0.25))
    image = 0.5 + 0.4 * mask * (random(1, 192, 192) - 0.5)
    assert overlap(torchsal.ObjectSaliency()(image), mask) > 0.75


def test_object_map_of_a_mirrored_image_is_the_mirrored_map():
    image, detector = photograph("astronaut", 200, 240), torchsal.ObjectSaliency()
    for dim in -1, -2:
        torch.testing.assert_close(
            detector(image.flip(dim)).flip(dim), detector(image), atol=2e-3, rtol=0
        )
