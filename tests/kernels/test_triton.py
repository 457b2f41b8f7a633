"""The CUDA path, as far as it can be checked without a GPU."""

import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch

from tests.kernels.cases import CASES
from torchsal import kernels

pytest.importorskip("triton")


def run(mode):
    command = [sys.executable, "-m", "tests.kernels.without_gpu", mode]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_kernels_pass_their_first_use_checks_in_the_interpreter():
    assert run("try").count("passes") >= len({op for op, *_ in CASES.values()})


@pytest.mark.slow
def test_kernels_agree_in_the_interpreter():
    assert run("interpret").count("agrees") == len(CASES)


@pytest.mark.slow
@pytest.mark.parametrize("capability", ["75", "90"])
def test_kernels_compile(capability):
    assert run(capability).count("builds") >= len({op for op, *_ in CASES.values()})


def cannot_build(*arguments):
    raise RuntimeError("no C compiler")


def disagrees(images, *arguments):
    return torch.zeros_like(images)


@pytest.mark.parametrize("faulty", [cannot_build, disagrees])
def test_faulty_kernels_give_way_to_torch_with_one_warning(faulty, monkeypatch):
    monkeypatch.setattr(kernels, "_failures", [])
    monkeypatch.setattr(kernels, "resolve", lambda *_: faulty)
    monkeypatch.setattr(kernels, "trial_arguments", lambda *_: (torch.rand(1, 3, 4, 4),))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [kernels.tried(name, torch.sqrt, "cpu") for name in "ab"] == [None, None]
    assert ["plain torch takes over" in str(warning.message) for warning in caught] == [True]


def test_a_kernel_is_not_given_up_for_want_of_memory(monkeypatch):
    kernel = mock.Mock(
        side_effect=[RuntimeError("Triton Error [CUDA]: out of memory"), torch.ones(1)]
    )
    monkeypatch.setattr(kernels, "resolve", lambda *_: kernel)
    monkeypatch.setattr(kernels, "trial_arguments", lambda *_: (torch.ones(1),))
    with pytest.raises(RuntimeError):
        kernels.tried("a", torch.sqrt, "cpu")
    assert kernels.tried("a", torch.sqrt, "cpu") is kernel
