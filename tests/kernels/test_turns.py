import numpy as np
import pytest

from torchsal.kernels.cpu import runtime


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(("units", "unit"), [(1, 1), (1, 3), (3, 50), (5, 1), (101, 4)])
def test_every_item_gets_one_turn(units, unit, threads, monkeypatch):
    def visit(start, stop, visits):
        assert start < stop
        visits[start:stop] += 1

    monkeypatch.setattr(runtime, "free_threads", lambda: threads)
    runtime.in_turns(visit, units * unit, unit, visits := np.zeros(units * unit))
    assert (visits == 1).all()
