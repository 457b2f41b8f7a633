from unittest import mock

import pytest
import torch

from tests.pictures import random
from torchsal.ops import linalg


@pytest.fixture
def rounding():
    """Products that keep bfloat16's digits of each operand, as the switch allows on any machine."""
    matmul = torch.Tensor.__matmul__
    torch.set_float32_matmul_precision("medium")
    with mock.patch.object(
        torch.Tensor, "__matmul__", lambda *pair: matmul(*(x.bfloat16().float() for x in pair))
    ):
        yield
    torch.set_float32_matmul_precision("highest")


def test_a_product_and_its_gradients_ignore_the_switch(rounding, device):
    left, right = random(2, 9, 70).to(device).requires_grad_(), random(70, 5).to(device)
    exact = torch.matmul(left.double(), right.double())
    assert (left @ right - exact).abs().max() > 1e-3
    actual = linalg.product(left, right)
    torch.testing.assert_close(actual, exact.float(), rtol=1e-6, atol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), left) for x in (actual, exact))
    )


@pytest.mark.parametrize("exporting", [False, True])
def test_the_whitener_whitens(exporting, monkeypatch, device):
    monkeypatch.setattr(linalg, "is_exporting", lambda: exporting)
    points = random(2, 30, 200).cumsum(1).to(device)
    matrices = points @ points.mT / 200 + 0.01 * torch.eye(30, device=device)
    whitener = linalg.whitener(matrices).double()
    identity = torch.eye(30, device=device).double().expand(2, -1, -1)
    torch.testing.assert_close(
        whitener @ matrices.double() @ whitener.mT, identity, atol=2e-3, rtol=0
    )
