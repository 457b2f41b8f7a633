import numpy as np
import torch
from scipy import ndimage

from tests.kernels.cases.planes import framed
from tests.pictures import random
from torchsal.ops.frames import picture_boxes, put_back, reframe


def test_only_a_large_varied_picture_between_margins_has_a_box(backend):
    found = [[[3, 19], [4, 22]], [[2, 18], [0, 24]], [[0, 24], [3, 21]]]
    expected = torch.tensor(found + [[[0, 24]] * 2] * 5) / 24
    torch.testing.assert_close(picture_boxes(*framed()), expected)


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


def test_put_back_undoes_reframe_and_clears_the_frame():
    ramp = (torch.arange(20.0)[:, None] + 3 * torch.arange(20.0))[None, None]
    boxes = torch.tensor([[[4, 14], [0, 20]]]) / 20
    restored = put_back(reframe(ramp, boxes), boxes)
    torch.testing.assert_close(restored[:, :, 4:14], ramp[:, :, 4:14])
    assert not restored[:, :, :3].any() and not restored[:, :, 15:].any()
