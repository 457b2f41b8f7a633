import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torchvision.ops import masks_to_boxes

import torchsal
from tests.detectors.test_object import GREEN, RED, WHITE, discs, drawn
from tests.files import picture
from tests.pictures import photograph, photographs, random


def test_objects_come_best_first_without_specks_or_pinholes(device):
    small, large, speck = (0.3, 0.3, 0.12), (0.55, 0.9, 0.3), (0.85, 0.3, 0.012)
    mask = discs(240, 320, small, large, speck) & ~discs(240, 320, (0.5, 0.9, 0.01))
    found = torchsal.find_objects(drawn(mask, RED, WHITE).to(device))
    expected = torch.cat([discs(240, 320, large), discs(240, 320, small)])
    assert found["masks"].dtype == torch.bool and found["masks"].device.type == device.type
    assert (found["masks"].cpu() != expected).sum() < 0.02 * expected.sum()
    assert found["masks"][0, 120, 216]
    last_excluded = torch.tensor([0, 0, 1, 1], device=device)
    assert torch.equal(found["boxes"], masks_to_boxes(found["masks"]).long() + last_excluded)
    assert 1 >= found["scores"][0] > found["scores"][1] > 0 and 0.7 < found["confidence"] <= 1


@pytest.mark.parametrize("turn", [np.asarray, np.flipud, np.transpose, np.invert])
def test_the_coins_are_found_one_by_one(turn):
    areas = torchsal.find_objects(Image.fromarray(turn(data.coins())))["masks"].sum((1, 2))
    assert len(areas) == 24 and 900 < areas.min() < areas.max() < 3600


@pytest.mark.parametrize("size", [(1, 1), (32, 32), (64, 48), (300, 400)])
def test_noise_gradients_and_walls_have_no_objects(size):
    y, x = torch.meshgrid(*(torch.linspace(0, 1, side) for side in size), indexing="ij")
    vignette = 1 - 0.5 * ((x - 0.5) ** 2 + (y - 0.5) ** 2)
    wall = torch.tensor(GREEN).view(3, 1, 1) + 0.03 * random(3, *size)
    images = [
        random(3, *size),
        random(1, *size),
        x[None],
        torch.stack([x, y, 1 - x]),
        vignette[None],
    ]
    for found in torchsal.find_objects([*images, wall, wall * vignette, torch.ones(3, *size)]):
        assert found["masks"].shape == (0, *size) and found["boxes"].shape == (0, 4)
        assert found["scores"].shape == (0,) and found["confidence"] == 0


def test_a_clear_subject_is_trusted_more_than_a_part_of_a_face():
    clear = drawn(discs(120, 160, (0.5, 0.6, 0.3)), RED, GREEN)
    first, second = torchsal.find_objects([clear, photograph("chelsea")])
    assert first["confidence"] > second["confidence"] + 0.3


def test_every_form_of_input_gives_the_same_objects():
    images = photographs(48, 64)
    expected = [torchsal.find_objects(image)["boxes"] for image in images]
    normalized = torchsal.create("object", mean=0.5, std=0.25)
    for found in (
        torchsal.find_objects(images),
        torchsal.find_objects([picture("astronaut"), picture().convert("RGBA"), *images[2:]]),
        torchsal.find_objects((images - 0.5) / 0.25, normalized),
    ):
        torch.testing.assert_close([each["boxes"] for each in found], expected)
    assert torchsal.find_objects(images[:0]) == torchsal.find_objects([]) == []
    assert len(torchsal.find_objects(images[1], "ft")["masks"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((8, 8, 3)),), "from_numpy"),
        ((255 * photograph(),), "255"),
        ((photograph(), 3), "name"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        torchsal.find_objects(*arguments)
