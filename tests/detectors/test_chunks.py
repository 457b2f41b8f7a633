import random

import pytest

from torchsal.detectors.chunks import Demand, Piece, plan


@pytest.mark.parametrize("seed", range(20))
def test_chunks_hold_each_image_once_and_are_never_overfull_or_mixed(seed):
    chance = random.Random(seed)
    demands = [
        Demand(chance.choice([0, 1, 2, 3, 40]), chance.randint(1, 12), chance.choice("ab"))
        for _ in range(30)
    ]
    chunks = plan(demands)
    images = [(batch, i) for chunk in chunks for batch, *span in chunk for i in range(*span)]
    assert sorted(images) == [
        (b, i) for b, demand in enumerate(demands) for i in range(demand.length)
    ]
    for chunk in chunks:
        assert len({demands[piece.batch].kind for piece in chunk}) == 1
        assert 0 < sum((stop - start) / demands[b].capacity for b, start, stop in chunk) <= 1


def test_a_long_batch_is_cut_evenly_and_short_ones_share():
    assert plan([Demand(1, 4, "a"), Demand(5, 4, "a"), Demand(2, 4, "b"), Demand(3, 4, "a")]) == [
        [Piece(0, 0, 1), Piece(3, 0, 3)],
        [Piece(1, 0, 2)],
        [Piece(1, 2, 5)],
        [Piece(2, 0, 2)],
    ]
