"""What every detector does with hard tensors."""

import pytest
import torch

import torchsal
from tests.pictures import drawings, photograph, photographs, random

SIZE = (60, 80)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def assert_same(actual, expected, tolerance=1e-3):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance, check_dtype=False)


def assert_valid(maps, images):
    assert maps.shape == (*images.shape[:-3], 1, *images.shape[-2:])
    assert (maps.dtype, maps.device) == (torch.float32, images.device)
    assert ((maps >= 0) & (maps <= 1)).all()


@pytest.fixture
def image(device):
    return photograph("coffee", *SIZE).to(device)


def test_map_spans_zero_to_one_and_nothing_is_touched(detector, image):
    before, state = image.clone(), torch.get_rng_state()
    maps = detector(image)
    assert_valid(maps, image)
    assert (maps.min(), maps.max()) == (0, 1)
    assert torch.equal(image, before)
    assert torch.equal(torch.get_rng_state(), state)


def test_every_form_of_a_picture_gives_its_map(name, detector, image):
    expected = detector(image)
    assert_same(detector((image * 255).round().byte()), expected)
    assert_same(detector(image[None].contiguous(memory_format=torch.channels_last))[0], expected)
    assert_same(detector(image.repeat_interleave(2, -1)[..., ::2]), expected)
    assert_same(detector(image[:1]), detector(image[:1].repeat(3, 1, 1)))
    normalized = (image - image.new_tensor(MEAN).view(3, 1, 1)) / image.new_tensor(STD).view(
        3, 1, 1
    )
    assert_same(torchsal.create(name, mean=MEAN, std=STD)(normalized), expected, 2e-3)


def test_kernels_and_precision_do_not_change_the_map(name, detector, image):
    exact = detector(image.double())
    assert exact.dtype == torch.float64
    for maps in detector(image), torchsal.create(name, backend="torch")(image):
        assert (maps - exact).abs().mean() <= 0.002
        assert_same(maps, exact, 0.02)


def test_cuda_agrees_with_the_cpu(detector):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    images = photographs(*SIZE)
    assert_same(detector(images.cuda()).cpu(), detector(images), 0.02)


@pytest.mark.needs("flat")
def test_featureless_images_give_zeros(detector, device):
    levels = torch.tensor([[0, 0, 0], [1, 1, 1], [0.5, 0.5, 0.5], [0.9, 0.2, 0.4]])
    flat = levels[..., None, None].repeat(1, 1, 32, 40)
    flat[2] += 1e-7 * torch.randn(3, 32, 40, generator=torch.Generator().manual_seed(0))
    assert not detector(flat.to(device)).any()


def test_a_map_is_the_same_among_hard_images(name, detector, image):
    others = [*drawings(*SIZE).values(), torch.zeros(3, *SIZE), torch.full((3, *SIZE), torch.nan)]
    batch = torch.stack([other.to(image.device) for other in [*others, image]])
    maps = torchsal.create(name, check_range=False)(batch)
    assert_valid(maps, batch)
    assert_same(maps[-1], detector(image))


def test_thread_count_and_random_state_do_not_matter(detector):
    image, threads, maps = photograph("chelsea", *SIZE), torch.get_num_threads(), []
    try:
        for count in 1, 2:
            torch.set_num_threads(count)
            torch.manual_seed(count)
            maps.append(detector(image))
    finally:
        torch.set_num_threads(threads)
    assert_same(*maps)


def test_any_size_and_leading_dimensions(detector, device):
    sizes = [(1, 1), (1, 2), (7, 7), (32, 32), (31, 33), (3, 500), (768, 17), (2, 900)]
    shapes = [(3, *size) for size in sizes] + [(0, 3, 8, 8), (2, 0, 1, 8, 8), (2, 1, 3, 9, 8)]
    images = [random(*shape).to(device) for shape in shapes]
    for maps, batch in zip(detector(images), images, strict=True):
        assert_valid(maps, batch)


def test_a_list_gives_each_item_its_own_map(detector, device):
    items = [
        photograph("coffee", *SIZE),
        photograph("rocket", 64, 75),
        photographs(*SIZE)[2:],
        photograph("chelsea", *SIZE)[:1],
        torch.zeros(3, *SIZE),
        (255 * photograph("astronaut", *SIZE)).byte(),
    ]
    items = [item.to(device) for item in items]
    assert_same(detector(items), [detector(item) for item in items])


@pytest.mark.parametrize("switch", ["legacy", "precision"])
def test_faint_image_is_right_whatever_the_tf32_switches(detector, image, switch):
    faint = 0.9 + 0.004 * (image - 0.5)
    exact = detector(faint.double())
    try:
        if switch == "legacy":
            torch.set_float32_matmul_precision("medium")
        else:
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        maps = detector(faint)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert (maps - exact).abs().mean() <= 0.002
    assert_same(maps, exact, 0.02)
