import numpy as np
import pytest
import torch
from scipy import ndimage

from tests.pictures import random
from torchsal.kernels.export import filters as exported
from torchsal.ops.filters import Filter, gaussian_blur, separable_filter


def doubles(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


@pytest.mark.parametrize(
    ("border", "mode"),
    [
        ("reflect", "mirror"),
        ("symmetric", "reflect"),
        ("replicate", "nearest"),
        ("zeros", "constant"),
    ],
)
@pytest.mark.parametrize("size", [(1, 1), (2, 3), (12, 9)])
def test_separable_filter_matches_scipy(border, mode, size):
    plane, down, along = doubles(*size), doubles(7), doubles(3)
    expected = ndimage.correlate(plane, np.outer(down, along), mode=mode)
    filters = Filter.centered(down.tolist()), Filter.centered(along.tolist())
    np.testing.assert_allclose(separable_filter(plane, *filters, border), expected, atol=1e-12)


@pytest.mark.parametrize("sigma", [0.004, 0.04, 0.5])
def test_gaussian_blur_matches_scipy(sigma):
    plane = doubles(23, 90)
    expected = ndimage.gaussian_filter(plane.numpy(), sigma * 90, truncate=8)
    np.testing.assert_allclose(gaussian_blur(plane, sigma), expected, atol=1e-5)


@pytest.mark.parametrize("border", ["reflect", "symmetric", "replicate", "zeros"])
@pytest.mark.parametrize("shape", [(2, 3, 9, 11), (2, 1, 3)])
def test_the_convolutions_of_an_onnx_graph_are_the_same_filter(border, shape, monkeypatch):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    arguments = random(*shape), Filter((0.2, 0.8), -1), Filter((0.1, -0.7, 0.4), -5, 3), border
    torch.testing.assert_close(exported.separable_filter(*arguments), separable_filter(*arguments))
