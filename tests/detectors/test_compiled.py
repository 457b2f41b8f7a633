import copy
from unittest import mock

import pytest
import torch

import torchsal
from tests.pictures import photographs
from torchsal import kernels


def test_compiled_copies_each_keep_their_own_settings():
    original, image = torchsal.MultiscalePCA(), photographs(40, 48)[0]
    changed = copy.deepcopy(original)
    changed.num_components = 2
    for detector in original, changed:
        compiled = torch.compile(detector, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(image), detector(image))
    assert not torch.allclose(original(image), changed(image), atol=0.01)


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_compiled_detector_refuses_another_range_too(needs_gradient, device):
    torch.compiler.reset()
    detector = torchsal.create("ft", mean=0.0, std=1.0)
    compiled = torch.compile(detector, fullgraph=True, backend="aot_eager")
    images = photographs(20, 24).to(device).requires_grad_(needs_gradient)
    torch.testing.assert_close(compiled(images), detector(images), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="must lie in"):
        compiled((255 * images).detach().requires_grad_(needs_gradient))


def test_a_compiled_detector_keeps_the_torch_backend(monkeypatch):
    monkeypatch.setattr(kernels, "load", load := mock.Mock(return_value=None))
    torch.compiler.reset()
    for backend in "torch", "auto":
        detector = torchsal.create("nr", backend=backend)
        images = photographs(20, 24).requires_grad_()
        torch.compile(detector, fullgraph=True, backend="aot_eager")(images).sum().backward()
        assert load.called == (backend == "auto")
