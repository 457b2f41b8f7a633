"""Each kernel against the torch op that defines it, on the devices that this machine has."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest
import torch

import torchsal
from tests.kernels.cases import CASES, CPU_CASES, check, gradients
from tests.pictures import noisy, photographs, random
from torchsal import kernels, ops
from torchsal.io import read_image
from torchsal.kernels.cpu import runtime
from torchsal.ops import density
from torchsal.ops.dispatch import BACKWARDS, BINDINGS

PAPERS = [("mspca", {}), ("mspca", {"num_components": 11}), ("msnr", {})]


@pytest.mark.parametrize("name", CASES)
def test_kernel_agrees_with_its_definition(name, device, several_threads):
    check(name, device)


@pytest.mark.parametrize("name", CPU_CASES)
def test_cpu_only_kernel_agrees_with_its_definition(name):
    check(name, "cpu")


@pytest.mark.parametrize("name", CASES | CPU_CASES)
def test_no_bit_depends_on_the_threads_that_a_kernel_gets(name, several_threads, monkeypatch):
    op, make_arguments, *_ = (CASES | CPU_CASES)[name]

    def results(least_job):
        monkeypatch.setattr(runtime, "_LEAST_JOB", least_job)
        monkeypatch.setattr(runtime, "_seconds", {})
        arguments = make_arguments()
        return op(*arguments), gradients(op, arguments) if op in BACKWARDS else None

    torch.testing.assert_close(results(1e-9), results(1e9), rtol=0, atol=0, equal_nan=True)


def test_every_declared_kernel_has_a_case_and_every_kernel_is_declared():
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"torchsal.ops.{module.name}")
    for kind, cases in {"cpu": CASES | CPU_CASES, "cuda": CASES}.items():
        declared = {op: names[kind] for op, (_, names, _) in BINDINGS.items() if kind in names}
        backward = {op: x.kernels[kind] for op, (x, _) in BACKWARDS.items() if kind in x.kernels}
        assert declared.keys() | backward.keys() <= {op for op, *_ in cases.values()}
        names = {*declared.values(), *backward.values()}
        folder = Path(kernels.__file__).with_name(kind)
        written = {
            f"{module}:{function}"
            for module in {name.partition(":")[0] for name in names}
            for function in re.findall(
                r"^def ([a-z]\w*)", (folder / f"{module}.py").read_text("utf-8"), re.M
            )
        }
        assert written == names


@pytest.mark.parametrize("name", ["mspca", "msnr"])
def test_tuned_gradient_is_close_to_float64(name, device):
    images, weights = photographs(90, 120)[:2].to(device), random(2, 1, 90, 120).to(device)
    actual, expected = (
        torch.autograd.grad((torchsal.create(name)(x) * weights).sum(), x)[0]
        for x in (images.clone().requires_grad_(), images.double().requires_grad_())
    )
    assert (actual - expected).norm() <= 0.02 * expected.norm()


def test_rarity_uses_every_sample_where_landmarks_would_not_do(device):
    planes, grad = random(2, 1, 1, 30, 30).to(device)
    arguments = density.sample_positions(30, 30, 400, 0, device), 3, 0.4
    for op, tensors in (density.rarity, [planes]), (density.rarity_gradient, [grad, planes]):
        expected = op(*(x.double() for x in tensors), *arguments)
        torch.testing.assert_close(op(*tensors, *arguments), expected.float(), rtol=0, atol=1e-5)


def assert_within_tolerance(name, settings, images, device):
    detector = torchsal.create(name, **settings)
    errors = (detector(images.to(device)) - detector(images.to(device).double())).abs()
    assert errors.mean((-2, -1)).max() <= 0.002
    assert errors.max() <= 0.02


@pytest.mark.parametrize("degrade", [torch.clone, noisy])
@pytest.mark.parametrize(("name", "settings"), [*PAPERS, ("msnr", {"bands": "all", "levels": 1})])
def test_tuned_path_is_close_to_float64(name, settings, degrade, device):
    assert_within_tolerance(name, settings, degrade(photographs()[:2]), device)


@pytest.mark.parametrize(("name", "settings"), PAPERS)
def test_tuned_path_is_close_to_float64_on_a_data_set(name, settings, data_root, device):
    for path in sorted((data_root / "ecssd" / "images").iterdir())[:2]:
        assert_within_tolerance(name, settings, read_image(path) / 255, device)
