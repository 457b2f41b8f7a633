import pytest
import torch

from tests.pictures import random
from torchsal.ops.resample import resize


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resize_is_the_same_with_gradients(mode, device):
    planes = random(1, 2, 20, 31).to(device)
    with_gradient = resize(planes.clone().requires_grad_(), (7, 40), mode)
    torch.testing.assert_close(with_gradient, resize(planes, (7, 40), mode))
