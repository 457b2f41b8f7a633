import numpy as np
import pytest
import torch

import torchsal
from tests import transcriptions
from tests.pictures import photograph
from torchsal.detectors.mspca import fitted_patch_sizes


def assert_matches(scores_of, image, expected, tolerance):
    """`scores_of` gives unstretched scores, in float64 and on the tuned path."""
    for dtype, share in (torch.float64, tolerance), (torch.float32, 5e-3):
        actual = scores_of(image.to(dtype))[0].cpu()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.ptp(expected))


def as_array(image):
    return image.double().permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_components": 11},
        {"whiten": False, "num_neighbors": 7},
        {"interpolation": "nearest", "patch_sizes": (14, 5)},
    ],
    ids=str,
)
def test_mspca_follows_the_paper(settings, device):
    image = photograph("astronaut", 127, 169)
    expected = transcriptions.mspca(as_array(image), **settings)
    detector = torchsal.MultiscalePCA(**settings, normalize=False)
    assert_matches(detector, image.to(device), expected, 1e-5)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((300, 400), [30, 20, 10]),
        ((32, 32), [8, 5, 3]),
        ((768, 17), [4, 3, 2]),
        ((1, 1), [1, 1, 1]),
    ],
)
def test_patches_shrink_for_small_images(size, expected):
    assert fitted_patch_sizes((30, 20, 10), *size) == expected


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_lone_image_has_its_scales_on_threads_and_the_same_map(mode, several_threads):
    detector, image = torchsal.MultiscalePCA(), photograph("chelsea", 150, 200).requires_grad_()
    with mode():
        alone, batched = detector(image), detector(image.expand(2, -1, -1, -1))[0]
    assert not alone.requires_grad
    torch.testing.assert_close(alone, batched, atol=1e-3, rtol=0)
