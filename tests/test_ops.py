"""The shared ops against independent references."""

import numpy as np
import pytest
import pywt
import torch
from scipy import ndimage
from skimage import color

import torchsal
from tests.pictures import photograph, random
from torchsal.functional import filter_bank, rgb_to_lab, rgb_to_ycbcr, wavelet_bands
from torchsal.ops import density, nearest, pca
from torchsal.ops.filters import Filter, gaussian_blur, separable_filter
from torchsal.ops.resample import resize

WAVELETS = ["haar", "db2", "db5", "sym4", "bior2.2", "coif1"]


def doubles(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


def test_colors_match_scikit_image(device):
    image = torch.cat([random(3, 20, 30), random(3, 20, 30) / 10, random(3, 20, 30).round()], 1)
    array = image.double().numpy()
    lab, ycbcr = color.rgb2lab(array, channel_axis=0), color.rgb2ypbpr(array, channel_axis=0)
    # scikit-image rounds its white point, which leaves grey with a chroma of 0.005.
    np.testing.assert_allclose(rgb_to_lab(image.to(device)).cpu(), lab, atol=0.01)
    np.testing.assert_allclose(rgb_to_ycbcr(image.to(device)).cpu(), ycbcr, atol=1e-5)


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


def assert_same_up_to_shift(band, reference):
    """Libraries differ in where they place bands and how they treat borders: compare middles."""
    middle = len(band) // 2
    core = np.asarray(band)[middle - 3 : middle + 3, middle - 3 : middle + 3]
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(reference), core.shape)
    assert np.abs(windows - core).max((-2, -1)).min() < 1e-6


@pytest.mark.parametrize("wavelet", WAVELETS)
def test_undecimated_bands_match_pywavelets(wavelet):
    plane = doubles(128, 128)
    levels = pywt.swt2(plane.numpy(), wavelet, 3)[::-1]
    expected = [band / 2**level for level, (a, d) in enumerate(levels, 1) for band in (a, *d)]
    for pair in zip(wavelet_bands(plane, filter_bank(wavelet, 3)), expected, strict=True):
        assert_same_up_to_shift(*pair)


@pytest.mark.parametrize("wavelet", WAVELETS)
@pytest.mark.parametrize("library", ["pywt", "pytorch_wavelets"])
def test_decimated_bands_match_other_libraries(wavelet, library):
    def transform(plane):
        if library == "pywt":
            low, details = pywt.dwt2(plane.numpy(), wavelet)
            return [low, *details]
        low, [details] = pytest.importorskip(library).DWTForward(1, wavelet)(
            plane[None, None].float()
        )
        return [low[0, 0], *details[0, 0]]

    plane, bank = doubles(96, 96), filter_bank(wavelet, 2, decimated=True)
    bands = list(wavelet_bands(plane, bank))
    for level, source, ours in zip(bank, (plane, bands[0]), (bands[:4], bands[4:]), strict=True):
        pairs = [
            (level.low,) * 2,
            (level.high, level.low),
            (level.low, level.high),
            (level.high,) * 2,
        ]
        for index, (band, filters) in enumerate(zip(ours, pairs, strict=True)):
            # The libraries keep the even phase; ours keeps whichever is better centred.
            y, x = (f.start % 2 for f in filters)
            assert_same_up_to_shift(band, transform(source[y:, x:])[index] / 2)


@pytest.mark.parametrize("wavelet", WAVELETS)
def test_first_undecimated_level_matches_pytorch_wavelets(wavelet):
    transform = pytest.importorskip("pytorch_wavelets.dwt.transform2d").SWTForward
    plane = doubles(48, 48)
    [expected] = transform(1, wavelet, "reflect")(plane[None, None].float())
    for pair in zip(wavelet_bands(plane, filter_bank(wavelet, 1)), expected[0] / 2, strict=True):
        assert_same_up_to_shift(*pair)


def test_every_wavelet_is_aligned_to_half_a_pixel():
    for wavelet in [*WAVELETS, "db20", "sym9", "rbio3.5", "bior6.8"]:
        impulse = torch.zeros(1, 801, dtype=torch.float64)
        impulse[0, 400] = 1
        bands = list(wavelet_bands(impulse, filter_bank(wavelet, 3)))
        for weights in bands[::4] + [band**2 for band in bands[2::4]]:
            assert abs(np.average(np.arange(801), weights=weights[0]) - 400) < 0.501, wavelet


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resize_is_the_same_with_gradients(mode, device):
    planes = random(1, 2, 20, 31).to(device)
    with_gradient = resize(planes.clone().requires_grad_(), (7, 40), mode)
    torch.testing.assert_close(with_gradient, resize(planes, (7, 40), mode))


@pytest.mark.parametrize(
    ("op", "shapes", "rest"),
    [
        (pca.leading_components, [(2, 7, 4)], (3,)),
        (pca.leading_components, [(2, 4, 7)], (3,)),
        (nearest.nearest_sum, [(2, 3, 4), (2, 6, 4)], (doubles(3, 2), doubles(6, 2), 4, 1)),
        (nearest.nearest_sum, [(2, 3, 4), (2, 6, 4)], (doubles(3, 2), doubles(6, 2), 4, 2)),
        (density.rarity, [(2, 5, 6), (2, 4, 9)], (1.5,)),
    ],
)
def test_hot_ops_have_right_gradients_and_fakes(op, shapes, rest):
    inputs = [doubles(*shape, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]
    assert torch.autograd.gradcheck(lambda *tensors: op(*tensors, *rest).square(), inputs)
    torch.library.opcheck(getattr(torch.ops.torchsal, op.__name__), (*inputs, *rest, "auto"))
