import numpy as np
import pytest
import pywt
import torch

from tests.pictures import random
from torchsal.functional import filter_bank, wavelet_bands

WAVELETS = ["haar", "db2", "db5", "sym4", "bior2.2", "coif1"]


def doubles(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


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
