import numpy as np
import pytest
import torch
from scipy import ndimage

from tests.pictures import random
from torchsal.ops.frames import reframe
from torchsal.ops.resample import resize


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resize_is_the_same_with_gradients(mode, device):
    planes = random(1, 2, 20, 31).to(device)
    with_gradient = resize(planes.clone().requires_grad_(), (7, 40), mode)
    torch.testing.assert_close(with_gradient, resize(planes, (7, 40), mode))


def test_reframe_is_scipys_linear_interpolation():
    planes, boxes = (
        random(1, 1, 12, 17).double(),
        torch.tensor([[[0.2, 0.9], [-0.3, 1.1]]]).double(),
    )
    axes = [
        n * a + (np.arange(n) + 0.5) * (b - a) - 0.5
        for n, (a, b) in zip((12, 17), boxes[0].tolist(), strict=True)
    ]
    expected = ndimage.map_coordinates(
        planes[0, 0], np.meshgrid(*axes, indexing="ij"), order=1, mode="nearest"
    )
    np.testing.assert_allclose(reframe(planes, boxes)[0, 0], expected)
