import random
import time

import pytest
import torch

from torchsal.batching import Halving, batch_by_size, bundle, prefetch


@pytest.mark.parametrize("workers", [0, 1, 4])
def test_prefetch_keeps_order_and_stays_close_to_its_consumer(workers):
    drawn = []

    def slow_square(number):
        time.sleep(0.002 * (number % 3 == 0))
        return number**2

    numbers = (drawn.append(number) or number for number in range(40))
    for number, square in enumerate(prefetch(slow_square, numbers, workers)):
        assert square == number**2
        assert len(drawn) <= number + 2 * workers + 1
    assert number == 39


def test_prefetch_raises_a_workers_error():
    with pytest.raises(ZeroDivisionError):
        list(prefetch(lambda number: 1 / number, [2, 1, 0], 2))


@pytest.mark.parametrize("sizes", [1, 5, 500])
def test_batches_are_uniform_complete_and_bounded(sizes):
    generator = random.Random(sizes)
    images = [
        torch.empty(3, 1, generator.randint(1, sizes), dtype=generator.choice([torch.uint8, None]))
        for _ in range(1000)
    ]
    drawn, done = [], []
    indices = (drawn.append(index) or index for index in range(len(images)))
    batches = 0
    for batch in batch_by_size(indices, images.__getitem__, 4):
        assert 1 <= len(batch) <= 4
        assert len({(images[index].shape, images[index].dtype) for index in batch}) == 1
        assert len(drawn) - len(done) <= 8 * 4 + 1
        done += batch
        batches += 1
    assert sorted(done) == list(range(len(images)))
    assert batches <= 250 + 2 * sizes


def test_large_images_make_small_batches():
    images = [torch.empty(3, side, side, device="meta") for side in [2048] * 4 + [4096] * 2]
    assert [len(batch) for batch in batch_by_size(images, lambda image: image, 8)] == [2, 2, 1, 1]


def test_halving_finds_and_remembers_a_batch_that_fits(device):
    seen = []

    def double(images):
        assert images.device.type == device.type
        seen.append(len(images))
        if len(images) > 3:
            torch.empty(2**58, device=device)
        return 2 * images

    images, halving = torch.arange(8.0).view(8, 1, 1, 1), Halving(double, device)
    for _ in range(2):
        assert torch.equal(halving(images).cpu(), 2 * images)
    assert seen == [8, 4] + [2] * 8


@pytest.mark.parametrize(("error", "calls"), [(torch.OutOfMemoryError, 3), (RuntimeError, 1)])
def test_halving_raises_what_it_cannot_cure(error, calls):
    seen = []

    def fail(images):
        seen.append(len(images))
        raise error

    with pytest.raises(error):
        Halving(fail, torch.device("cpu"))(torch.zeros(4, 1, 1, 1))
    assert len(seen) == calls


def test_bundles_hold_at_most_a_batch():
    small, large = torch.empty(1, 8, 8), torch.empty(1, 2048, 1024)
    batches = [[small], [small] * 2, [large], [small] * 2, [small] * 4, [small]]
    bundles = bundle(batches, lambda image: image, 4)
    assert [list(map(len, batches)) for batches in bundles] == [[1, 2], [1, 2], [4], [1]]
