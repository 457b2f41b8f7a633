import pytest
import torch
from PIL import Image
from torch import nn

import torchsal
from tests.pictures import photograph, photographs, random
from torchsal import find_crop
from torchsal.segment import Composition
from torchsal.segment.composition import compose
from torchsal.segment.crops import crop_boxes
from torchsal.transforms import SaliencyCrop


def figure(top, height=300, size=(480, 240), shade=0.1):
    """Somebody on a plain ground, whose head is an eighth of them."""
    image, unit = torch.full((3, *size), 0.7), height // 8
    image[:, top : top + unit, 105:135] = shade
    image[:, top + unit : top + height, 90:150] = torch.tensor([0.1, 0.2, 0.6]).view(3, 1, 1)
    return image


@pytest.mark.parametrize("top", [20, 90, 170])
@pytest.mark.parametrize("aspect", [1, 16 / 9])
@pytest.mark.parametrize("shade", [0.1, 0.95])
def test_a_figure_that_does_not_fit_keeps_its_head_with_some_headroom(top, aspect, shade, device):
    _, upper, _, lower = find_crop(figure(top, shade=shade).to(device), aspect).tolist()
    assert 3 <= top - upper <= 0.3 * (lower - upper)


@pytest.mark.parametrize(("top", "height"), [(30, 80), (200, 216), (250, 160)])
def test_a_figure_that_fits_is_kept_whole_and_about_centred(top, height):
    _, upper, _, lower = find_crop(figure(top, height), 1).tolist()
    assert upper <= top and top + height <= lower
    assert abs(upper - min(max(top + height / 2 - 120, 0), 240)) <= 12


def test_a_broad_subject_that_does_not_fit_keeps_its_top():
    image = torch.ones(3, 400, 400)
    image[1:, 120:360, 60:340] = 0
    assert 90 <= find_crop(image, 3)[1] <= 116


def test_a_head_that_the_map_misses_is_kept_unless_the_ground_above_is_clear():
    body, gaze = torch.zeros(1, 1, 64, 64), torch.ones(1, 1, 64, 64)
    body[..., 24:60, 26:38] = 1
    busy, clear = random(1, 3, 64, 64), 0.5 + body.expand(-1, 3, -1, -1) / 2
    tops = [
        crop_boxes(compose(body, gaze, image, 2 / 3), (640, 427), (240, 427))[0, 1]
        for image in (busy, clear)
    ]
    assert tops[0] <= 240 - 60 and 200 <= tops[1] <= 240


def test_every_form_of_a_picture_gives_its_box(device):
    batch = (255 * photographs(300, 420)).round().byte().to(device)
    boxes = find_crop(batch, 9 / 16)
    assert (boxes.shape, boxes.dtype, boxes.device) == ((4, 4), torch.int64, batch.device)
    normalized = find_crop(batch / 127.5 - 1, 9 / 16, detector=Composition(mean=0.5, std=0.5))
    for others in find_crop(list(batch), 9 / 16), find_crop(batch / 255, 9 / 16), normalized:
        assert (others - boxes).abs().max() <= 8
    picture = Image.fromarray(batch[0].permute(1, 2, 0).cpu().numpy())
    left, top, right, bottom = find_crop(picture, 9 / 16).tolist()
    assert torch.equal(
        SaliencyCrop(aspect=9 / 16)(batch[0].cpu()), batch[0, :, top:bottom, left:right].cpu()
    )
    assert find_crop([], 1).shape == find_crop(batch[:0], 1).shape == (0, 4)


def test_any_window_lies_inside_any_image():
    generator = torch.Generator().manual_seed(0)
    for limit in [2, 3, 9, 40, 70, 200, 900] * 2:
        height, width = torch.randint(1, limit, (2,), generator=generator).tolist()
        size = [int(torch.randint(1, x + 1, (), generator=generator)) for x in (height, width)]
        left, top, right, bottom = find_crop(random(1, height, width), size=size).tolist()
        assert [bottom - top, right - left] == size
        assert left >= 0 and top >= 0 and right <= width and bottom <= height


def test_a_featureless_image_is_cropped_in_its_centre():
    assert find_crop(torch.zeros(3, 500, 1000), 1).tolist() == [250, 0, 750, 500]


def test_a_named_detectors_window_holds_the_most_of_its_map():
    image = photograph("coffee", 60, 100)
    left, top, right, bottom = find_crop(image, size=(20, 30), detector="mspca").tolist()
    saliency = torchsal.create("mspca")(image)
    best = nn.functional.avg_pool2d(saliency, (20, 30), 1).max()
    assert saliency[:, top:bottom, left:right].mean() >= 0.994 * best


@pytest.mark.parametrize(
    ("images", "keywords", "error", "words"),
    [
        (torch.zeros(3, 8, 8), {}, ValueError, "one of size and aspect"),
        (torch.zeros(3, 8, 8), {"aspect": 0}, ValueError, "aspect must be positive"),
        (torch.zeros(3, 8, 8), {"size": 9}, ValueError, "does not fit"),
        (torch.zeros(3, 8, 8), {"size": 4, "detector": 3}, TypeError, "a name or an nn.Module"),
        (torch.full((3, 500, 8), 200.0), {"aspect": 1}, ValueError, "divide by 255"),
        ("a.jpg", {"aspect": 1}, TypeError, "read_image"),
    ],
)
def test_bad_arguments_are_named(images, keywords, error, words):
    with pytest.raises(error, match=words):
        find_crop(images, **keywords)
