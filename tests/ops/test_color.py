import numpy as np
import torch
from skimage import color

from tests.pictures import random
from torchsal.functional import rgb_to_lab, rgb_to_ycbcr


def test_colors_match_scikit_image(device):
    image = torch.cat([random(3, 20, 30), random(3, 20, 30) / 10, random(3, 20, 30).round()], 1)
    array = image.double().numpy()
    lab, ycbcr = color.rgb2lab(array, channel_axis=0), color.rgb2ypbpr(array, channel_axis=0)
    # scikit-image rounds its white point, which leaves grey with a chroma of 0.005.
    np.testing.assert_allclose(rgb_to_lab(image.to(device)).cpu(), lab, atol=0.01)
    np.testing.assert_allclose(rgb_to_ycbcr(image.to(device)).cpu(), ycbcr, atol=1e-5)
