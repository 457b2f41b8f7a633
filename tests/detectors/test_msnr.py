import numpy as np
import pytest
import torch

import torchsal
from tests import transcriptions
from tests.pictures import drawings, noisy, photograph, photographs, random
from torchsal import functional
from torchsal.kernels.export import density as stand_in
from torchsal.ops import density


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
        {"bands": "all", "levels": 2},
        {"bands": "detail", "sigma": 20.0, "levels": 2},
        {"decimated": True},
        {"window": 5, "channel_weights": (2, 0, 1), "levels": 1},
        {"window": 9, "levels": 1},
    ],
    ids=str,
)
def test_msnr_follows_the_paper(settings, device):
    def positions_in(height, width):
        return functional.sample_positions(height, width, 300, 0, "cpu").numpy()

    image = photograph("coffee", 37, 50)
    expected = transcriptions.msnr(as_array(image), positions_in, **settings)
    detector = torchsal.NonRedundancy(**settings, normalize=False)
    assert_matches(detector, image.to(device), expected, 1e-3)


def test_msnr_takes_given_positions_or_every_pixel():
    image = photograph("coffee", 15, 20)
    every = np.argwhere(np.ones((15, 20)))
    for positions, keywords in (
        (every, {}),
        (every[5::41], {"positions": torch.tensor(every[5::41])}),
    ):
        expected = transcriptions.msnr(as_array(image), lambda *_, chosen=positions: chosen)
        maps = functional.non_redundancy(image, **keywords)
        np.testing.assert_allclose(maps[0], transcriptions.stretch(expected), atol=5e-3)
    with pytest.raises(ValueError, match="inside the image"):
        functional.non_redundancy(image, positions=torch.tensor([[15, 0]]))


def test_samples_cover_the_image_evenly_and_follow_the_seed():
    draws = [functional.sample_positions(300, 400, 300, seed, "cpu") for seed in range(20)]
    assert len({str(draw.tolist()) for draw in draws}) == 20
    for draw in draws:
        counts = np.histogram2d(*draw.T.numpy(), bins=5, range=[(0, 300), (0, 400)])[0]
        assert counts.sum() == 300
        assert np.abs(counts - 12).max() <= 3


@pytest.mark.parametrize(("degrade", "tolerance"), [(torch.clone, 1e-2), (noisy, 2e-2)])
def test_the_landmarks_of_an_onnx_graph_stand_for_all_samples(degrade, tolerance, monkeypatch):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    lab = functional.rgb_to_lab(degrade(photographs(70, 130)[:2]))
    band = next(functional.wavelet_bands(lab, functional.filter_bank("haar", 1)))
    positions = functional.sample_positions(70, 130, 300, 0, "cpu")
    expected = density.rarity(band.double(), positions, 3, 90.0)
    errors = (stand_in.rarity(band, positions, 3, 90.0) - expected).abs()
    assert (errors.amax((2, 3)) <= tolerance * expected.amax((2, 3))).all()
    assert stand_in.rarity(band, positions, 3, 20.0) is NotImplemented


@pytest.mark.parametrize("sigma", [0.05, 0.5, 5.0])
def test_plain_float32_is_right_however_narrow_the_gaussian(sigma):
    image = drawings(20, 30)["tiles"] + random(3, 20, 30).round() / 255
    detector = torchsal.NonRedundancy(sigma=sigma, levels=1, backend="torch")
    torch.testing.assert_close(detector(image), detector(image.double()).float(), rtol=0, atol=5e-3)
