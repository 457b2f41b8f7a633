"""The threads and the heap, with each trick on and off."""

import multiprocessing
import threading
from unittest import mock

import pytest
import torch

import torchsal
from tests.pictures import photographs
from torchsal.kernels import memory
from torchsal.kernels.cpu import process, threads


@pytest.fixture(params=["openmp", "switched off", "no symbols"])
def team(request, monkeypatch, several_threads):
    process.openmp_team.cache_clear()
    if request.param == "switched off":
        monkeypatch.setenv("TORCHSAL_OPENMP", "0")
    elif request.param == "no symbols":
        with mock.patch("ctypes.CDLL", return_value=object()):
            process.openmp_team()
    elif not process.openmp_team():
        pytest.skip("torch has no GNU OpenMP here")
    assert (process.openmp_team() is None) == (request.param != "openmp")
    yield
    process.openmp_team.cache_clear()


def meet():
    """The threads of two jobs that can end only if they run at once."""
    barrier, met = threading.Barrier(2, timeout=20), set()

    def job():
        barrier.wait()
        met.add((threading.get_native_id(), threads.free_threads()))

    threads.run_together([job, job])
    return met


def test_jobs_run_side_by_side_on_lasting_threads(team):
    met = set().union(*(meet() for _ in range(200)))
    assert 2 <= len(met) < 100 and {free for _, free in met} == {1}
    assert threads.free_threads() == 3


def test_an_error_reaches_the_caller(team):
    with pytest.raises(ZeroDivisionError):
        threads.run_together([lambda: None, lambda: 1 / 0, lambda: None])


def test_maps_are_those_of_plain_torch(team):
    maps, plain = (torchsal.create("mspca", backend=x)(photographs()) for x in ("auto", "torch"))
    torch.testing.assert_close(maps, plain, atol=2e-3, rtol=0)


def test_a_forked_child_gets_a_pool_of_its_own(monkeypatch, several_threads):
    monkeypatch.setattr(threads, "openmp_team", lambda: None)
    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(("switch", "blocks"), [("1", 1), ("0", 0)])
def test_the_heap_is_steered_unless_switched_off(monkeypatch, switch, blocks):
    monkeypatch.setenv("TORCHSAL_KEEP_HEAP", switch)
    with mock.patch("numpy.empty") as allocate:
        process.keep_freed_memory()
    assert allocate.call_count == blocks


@pytest.mark.parametrize("switch", ["1", "0"])
def test_a_large_block_is_reused_only_once_nothing_sees_it(monkeypatch, switch):
    monkeypatch.setenv("TORCHSAL_KEEP_HEAP", switch)
    memory._spare.clear()
    corner = memory.new_floats(2048, 2048).fill_(1)[:2, :2].numpy()
    other = memory.new_floats(2048, 2048).fill_(2)
    assert (corner == 1).all() and not memory._spare
    address = other.data_ptr()
    del other
    assert len(memory._spare) == int(switch)
    assert switch == "0" or memory.new_floats(2048, 2048).data_ptr() == address
