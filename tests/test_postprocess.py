import numpy as np
import pytest
import torch
from scipy import ndimage

import torchsal
from tests.pictures import photograph


def test_blur_and_center_prior_chain_after_a_detector(device):
    image, detector = photograph().to(device), torchsal.MultiscalePCA()
    blurred = ndimage.gaussian_filter(detector(image)[0].cpu().numpy(), 0.04 * 160, truncate=8)
    y, x = np.mgrid[:120, :160]
    expected = (blurred - blurred.min()) * np.exp(
        -(((y - 59.5) / 30) ** 2 + ((x - 79.5) / 40) ** 2) / 2
    )
    chain = torch.nn.Sequential(detector, torchsal.Blur(0.04), torchsal.CenterPrior())
    np.testing.assert_allclose(chain([image])[0][0].cpu(), expected / expected.max(), atol=1e-4)
    assert not torchsal.Blur()(torch.full((1, 9, 9), 0.3)).any()
    with pytest.raises(ValueError, match=r"share of the longer side.*28"):
        torchsal.Blur(28)
