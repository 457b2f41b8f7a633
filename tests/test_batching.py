import random
import time

import pytest
import torch

from torchsal.batching import BUDGET_BYTES, Halving, batch_by_size, prefetch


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


def test_prefetch_holds_no_more_than_its_budget_and_takes_a_large_item_alone():
    shares, started, done = [0.3] * 10 + [5] + [0.3] * 10, [], 0

    def start(index):
        started.append(index)
        return index

    for index in prefetch(start, range(21), 8, lambda index: shares[index] * BUDGET_BYTES):
        time.sleep(0.002)
        under_way = [shares[other] for other in started if other >= index]
        assert sum(under_way) <= 1 or under_way == [5]
        done += 1
    assert done == 21


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("sizes", [1, 5, 500])
def test_batches_are_complete_and_bounded(sizes, mixed):
    generator = random.Random(sizes)
    shapes = [(3, 1, generator.randint(1, sizes)) for _ in range(1000)]
    drawn, done = [], []
    indices = (drawn.append(index) or index for index in range(len(shapes)))
    batches = 0
    for batch in batch_by_size(indices, shapes.__getitem__, 4, mixed):
        assert 1 <= len(batch) <= 4
        assert mixed or len({shapes[index] for index in batch}) == 1
        assert len(drawn) - len(done) <= 8 * 4 + 1
        done += batch
        batches += 1
    assert sorted(done) == list(range(len(shapes)))
    assert batches <= (260 if mixed else 250 + 2 * sizes)


@pytest.mark.parametrize(("batch_size", "lengths"), [(8, [2, 2, 1, 1]), (64, [4, 1, 1])])
def test_large_images_make_small_batches(batch_size, lengths):
    shapes = [(side, side) for side in [2048] * 4 + [4096] * 2]
    assert list(map(len, batch_by_size(shapes, tuple, batch_size))) == lengths


def test_halving_finds_and_remembers_a_batch_that_fits(device):
    seen = []

    def double(numbers):
        seen.append(len(numbers))
        if len(numbers) > 3:
            torch.empty(2**58, device=device)
        return [2 * number for number in numbers]

    halving = Halving(double, lambda number: (1, 1))
    for _ in range(2):
        assert halving(range(8)) == [[0, 2], [4, 6], [8, 10], [12, 14]]
    assert seen == [8, 4] + [2] * 8


@pytest.mark.parametrize(("error", "calls"), [(torch.OutOfMemoryError, 3), (RuntimeError, 1)])
def test_halving_raises_what_it_cannot_cure(error, calls):
    seen = []

    def fail(images):
        seen.append(len(images))
        raise error

    with pytest.raises(error):
        Halving(fail, lambda number: (1, 1))(range(4))
    assert len(seen) == calls
