import math

import pytest
import torch
from skimage import data
from torch.nn import functional as F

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
    image = shaded(drawn(mask, figure, ground)).to(device)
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
    torch.testing.assert_close(
        detector(image.flip(-1)).flip(-1), detector(image), atol=2e-3, rtol=0
    )


def shaded(image):
    """Lit from one side, so that the ground is not plain."""
    return image * torch.linspace(0.7, 1, image.shape[-1]) + 0.1 * torch.linspace(
        1, 0, image.shape[-1]
    )


@pytest.mark.parametrize("ground", [WHITE, BLACK, GREEN])
def test_a_subject_that_fills_a_plain_ground_is_found_whole(ground, device):
    mask = discs(300, 300, (0.5, 0.5, 0.47)) & ~discs(300, 300, (0.3, 0.6, 0.08))
    subject = 0.1 + 0.8 * photograph("astronaut", 300, 300)
    image = torch.where(mask, subject, torch.tensor(ground).view(3, 1, 1).float())
    assert overlap(torchsal.ObjectSaliency()(image.to(device)), mask) > 0.98


@pytest.mark.parametrize(
    ("margins", "level"),
    [((30,) * 4, 1), ((8,) * 4, 0.5), ((0, 0, 50, 50), 0), ((90, 70, 0, 0), 0)],
)
def test_frames_and_bars_hardly_change_the_mask(margins, level, device):
    mask = discs(240, 320, (0.45, 0.6, 0.25))
    image = torch.where(mask, photograph("coffee", 240, 320), photograph("rocket", 240, 320))
    framed, detector = F.pad(image, margins, value=level).to(device), torchsal.ObjectSaliency()
    assert overlap(detector(image), mask) > 0.9
    assert overlap(detector(framed), F.pad(mask, margins)) > 0.9


def test_a_flat_rectangle_is_a_subject_and_no_picture_in_a_frame():
    mask = F.pad(torch.ones(1, 90, 120, dtype=torch.bool), (20,) * 4)
    assert overlap(torchsal.ObjectSaliency()(drawn(mask, RED, WHITE)), mask) > 0.98


def test_special_backdrops_in_a_batch_leave_each_map_as_it_is_alone(device):
    plain = drawn(discs(150, 200, (0.5, 0.65, 0.25)), RED, WHITE)
    framed = F.pad(photograph("coffee", 120, 170), (15,) * 4)
    coins = F.interpolate(torch.from_numpy(data.coins())[None, None] / 255, (150, 200), mode="area")
    batch = torch.stack(
        [plain, photograph("astronaut", 150, 200), framed, coins[0].expand(3, -1, -1)]
    )
    detector, batch = torchsal.ObjectSaliency(), batch.to(device)
    alone = torch.stack([detector(image) for image in batch])
    torch.testing.assert_close(detector(batch), alone, atol=1e-3, rtol=0)
    # A traced graph skips no step, as a GPU does not.
    exported = torch.export.export(detector, (batch,)).module()
    assert (exported(batch) - alone).abs().mean((1, 2, 3)).max() < 1e-3
    detector(batch.requires_grad_()).square().sum().backward()
    assert batch.grad.isfinite().all() and batch.grad.flatten(1).any(1).all()


def test_the_kernels_gradient_is_that_of_float64(device):
    framed = F.pad(photograph("coffee", 110, 130), (5,) * 4)
    images = torch.stack([photograph("astronaut", 120, 140), framed]).to(device)
    detector, weights = torchsal.ObjectSaliency(), random(2, 1, 120, 140).to(device)
    actual, expected = (
        torch.autograd.grad((detector(x.requires_grad_()) * weights).sum(), x)[0].flatten(1)
        for x in (images.clone(), images.double())
    )
    assert (F.cosine_similarity(actual.double(), expected) > 0.999).all()


def test_an_underexposed_copy_gives_the_same_mask():
    image, detector = photograph("coffee", 240, 320), torchsal.ObjectSaliency()
    assert overlap(detector((60 * image).round().byte()), detector(image) > 0.5) > 0.95


def test_a_large_images_edge_is_its_own_and_its_subject_is_solid(device):
    mask = discs(1500, 2000, (0.45, 0.6, 0.25))
    maps = torchsal.ObjectSaliency()(
        (255 * shaded(drawn(mask, RED, GREEN))).byte().to(device)
    ).cpu()
    assert ((maps - mask.float()).abs() > 0.05).sum() < 2 * math.pi * 375
    assert not maps[~discs(1500, 2000, (0.45, 0.6, 0.26))].any()


def test_a_faint_subject_on_a_plain_ground_is_found_too():
    mask = discs(150, 200, (0.5, 0.65, 0.25))
    assert overlap(torchsal.ObjectSaliency()(drawn(mask, (0.88,) * 3, (0.9,) * 3)), mask) > 0.8
