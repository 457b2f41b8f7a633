import itertools

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import torchsal
from tests.pictures import photograph
from torchsal.detectors import gaze


def test_patch_surprise_is_scipys_mahalanobis_distance():
    planes = 100 * photograph("coffee", 48, 60).double()
    padded = np.pad(planes, ((0, 0), (2, 2), (2, 2)), "reflect")
    corners = itertools.product(range(0, 48, 3), range(0, 60, 3))
    patches = np.array([padded[:, y : y + 7, x : x + 7].ravel() for y, x in corners])
    covariance = np.cov(patches.T, bias=True)
    covariance += gaze.RIDGE * covariance.diagonal().mean() * np.eye(len(covariance))
    expected = cdist(patches, [patches.mean(0)], "mahalanobis", VI=np.linalg.inv(covariance))
    actual = gaze.patch_surprise(planes[None], 7, 3)[0, 0]
    np.testing.assert_allclose(actual, expected.reshape(16, 20), rtol=1e-4)


@pytest.mark.parametrize("odd", ["color", "orientation"])
def test_gaze_peaks_on_the_odd_one_out(odd, device):
    image = torch.full((3, 192, 192), 0.5)
    for y, x in itertools.product(range(12, 192, 24), repeat=2):
        if (y, x) != (60, 132):
            image[:, y - 8 : y + 8, x - 2 : x + 2] = 0.1
    if odd == "color":
        image[0, 52:68, 130:134] = 0.9
    else:
        image[:, 58:62, 124:140] = 0.1
    peak = torchsal.GazeSaliency(center_prior=False)(image.to(device)).argmax().item()
    assert np.abs(np.subtract(divmod(peak, 192), (60, 132))).max() < 12


def test_closure_peaks_inside_a_ring_and_ignores_lines_and_contrast():
    y, x = torch.meshgrid(torch.arange(96) - 46, torch.arange(96) - 31, indexing="ij")

    def closure(distance, contrast=80):
        lightness = contrast * distance.clamp(0, 1)[None, None]
        return gaze.closure(gaze.edge_moments(lightness, (32, 32)))[0, 0, 6:-6, 6:-6]

    disc = closure(6 - torch.hypot(x.float(), y.float()))
    assert divmod(int(disc.argmax()), 20) == (15 - 6, 10 - 6)
    assert closure(6 - torch.hypot(x.float(), y.float()), -40).max() > 0.85 * disc.max()
    for line in x.float(), (x + y) / 2**0.5:
        assert closure(line).max() < 0.4 * disc.max()


def test_corners_and_lines_tell_a_corner_from_an_edge():
    lightness = torch.zeros(1, 1, 96, 96)
    lightness[..., 46:, 31:] = 80
    edges = gaze.edge_moments(lightness, (32, 32))
    found, straight = gaze.corners(edges)[0, 0], gaze.lines(edges)[0, 0]
    assert straight[25, 10] > 1.5 * straight[15, 10] > straight[0, 0]
    assert divmod(int(found.argmax()), 32) == (15, 10)
    torch.testing.assert_close(found[25, 10], found[0, 0], atol=1e-3, rtol=0)


def test_center_prior_is_a_gaussian_factor():
    image = photograph("coffee", 96, 96)
    plain, central = (torchsal.GazeSaliency(on, normalize=False)(image) for on in (False, True))
    profile = np.exp(-0.5 * ((np.arange(96) - 47.5) / 96 / gaze.CENTER_SIGMA) ** 2)
    np.testing.assert_allclose((central / plain)[0], np.outer(profile, profile), rtol=1e-4)
