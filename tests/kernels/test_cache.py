"""Whatever happens to the cache of machine code, the next process computes the right result."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numba
import pytest
from numba.core import caching

from torchsal.kernels.cpu import cache
from torchsal.kernels.cpu.runtime import jit


def triple(value):
    return 3 * value


def compilations():
    """Of a kernel as a new process has it."""
    kernel = jit(triple)
    assert kernel(2.0) == 6
    return sum(kernel.stats.cache_misses.values())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-60] + bytes(60)],
)
def test_a_damaged_file_is_compiled_again_once(folder, suffix, damage):
    assert [compilations(), compilations()] == [1, 0]
    [file] = folder.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_a_full_disk_leaves_no_old_code_in_use(monkeypatch):
    compilations()
    monkeypatch.setattr(cache, "_sources_digest", lambda: "upgraded")
    full = mock.Mock(side_effect=OSError(errno.ENOSPC, "full"))
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", full)
    assert [compilations(), compilations()] == [1, 1]


@pytest.mark.parametrize("name", ["cpu/elementary.py", "tolerances.py", "superpixels.py"])
def test_the_key_covers_all_that_a_kernel_inlines(folder, monkeypatch, name):
    copy = shutil.copytree(Path(cache.__file__).parents[1], folder / "kernels")
    monkeypatch.setattr(cache, "__file__", str(copy / "cpu/cache.py"))
    monkeypatch.setattr(cache, "_sources_digest", cache._sources_digest.__wrapped__)
    assert [compilations(), compilations()] == [1, 0]
    with (copy / name).open("a") as source:
        source.write("# changed\n")
    assert compilations() == 1


def past_the_end(values):
    return values[len(values)]


@pytest.mark.slow
def test_kernels_stay_in_bounds(folder):
    """Every kernel's cases, and every detector at awkward sizes, with Numba's checks on."""
    script = """
import numpy, pytest, torch, torchsal
from tests.kernels import cases, test_cache

with pytest.raises(IndexError):
    test_cache.jit(test_cache.past_the_end)(numpy.zeros(3))
for name in cases.CASES | cases.CPU_CASES:
    cases.check(name, "cpu")
for size in (1, 1), (2, 9), (31, 33), (3, 200):
    image = torch.rand(3, *size)
    torchsal.metrics.weighted_f(image[:1], image[:1] > 0.5)
    torchsal.segment.mean_shift_regions(image)
    for name in torchsal.list_detectors():
        if not name.endswith("-dino"):
            torchsal.create(name)(image)
"""
    checks = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(folder)}
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", script],
        env=os.environ | checks,
        cwd=root,
        check=True,
    )
