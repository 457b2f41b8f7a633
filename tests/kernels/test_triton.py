"""The CUDA path, as far as it can be checked without a GPU."""

import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch

from tests.kernels.cases import CASES
from torchsal import kernels
from torchsal.ops import color, maps

pytest.importorskip("triton")


def run(mode):
    command = [sys.executable, "-m", "tests.kernels.without_gpu", mode]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_kernels_agree_in_the_interpreter():
    assert run("interpret").count("agrees") == len(CASES)


@pytest.mark.parametrize("capability", ["80", "90"])
def test_kernels_compile(capability):
    assert run(capability).count("builds") >= len({op for op, _, _ in CASES.values()})


def cannot_build(*arguments):
    raise RuntimeError("no C compiler")


def disagrees(images, *arguments):
    return torch.zeros_like(images)


@pytest.mark.parametrize("faulty", [cannot_build, disagrees])
def test_faulty_kernels_give_way_to_torch_with_one_warning(faulty, monkeypatch):
    monkeypatch.setattr(kernels, "_failures", [])
    monkeypatch.setattr("torchsal.kernels.cuda.color.lab", faulty)
    monkeypatch.setattr("torchsal.kernels.cuda.maps.excess_sum", faulty)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for op, module in (color.lab, "color"), (maps.excess_sum, "maps"):
            assert kernels._tried(op.__wrapped__, f"torchsal.kernels.cuda.{module}", "cpu") is None
    assert ["plain torch takes over" in str(warning.message) for warning in caught] == [True]
