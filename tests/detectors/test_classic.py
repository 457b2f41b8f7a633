"""The comparison methods against independent transcriptions and the circulated benchmark maps."""

import runpy
from importlib.resources import files

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch.nn import functional as F

import torchsal
from tests import classic_references as references
from tests import sets
from tests.pictures import photograph, random
from torchsal.detectors.classic import DETECTORS
from torchsal.detectors.classic.ca import _distances_from_foci
from torchsal.detectors.classic.gbvs import _MONITOR
from torchsal.io import read_image
from torchsal.ops.contrast import gaussian_contrast
from torchsal.ops.convolution import filter_responses
from torchsal.ops.density import sample_positions


def bank(name):
    return np.load(files("torchsal.detectors.classic") / f"{name}.npz")


def as_array(image):
    return image.double().permute(1, 2, 0).numpy()


def assert_matches(detector, reference, image, tolerance):
    expected = references.min_max(reference(as_array(image.cpu())))
    np.testing.assert_allclose(detector(image)[0].cpu(), expected, atol=tolerance, rtol=0)


# `lc` counts grey in 256 levels, and `swd` takes full-range YCbCr.
@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("name", "settings", "reference", "size", "tolerance"),
    [
        ("ft", {}, references.ft, (45, 62), 2e-4),
        ("mss", {}, references.mss, (45, 62), 2e-4),
        ("lc", {}, references.lc, (45, 62), 1e-3),
        ("hc", {}, references.hc, (45, 62), 2e-4),
        ("sr", {"variant": "authors"}, references.sr, (91, 130), 2e-4),
        ("swd", {}, references.swd, (91, 130), 1e-2),
        ("mc", {}, references.mc, (91, 130), 2e-5),
        ("wt", {}, references.wt, (91, 130), 1e-3),
        ("sun", {}, lambda image: references.sun(image, bank("sun")), (91, 130), 1e-3),
        ("aim", {}, lambda image: references.aim(image, bank("aim")), (61, 80), 1e-3),
        ("itti", {}, references.itti, (180, 250), 1e-3),
        ("gbvs", {}, lambda image: references.gbvs(image, _MONITOR), (100, 250), 2e-3),
        ("gbvs", {"variant": "benchmark"}, references.gbvs_benchmark, (50, 200), 1e-3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_agrees_with_transcription(name, settings, reference, size, tolerance, dtype, device):
    image = photograph("coffee", *size).to(device, dtype)
    assert_matches(torchsal.create(name, **settings), reference, image, tolerance)


@pytest.mark.parametrize("count", [50, 40 * 54])
def test_nr_agrees_with_transcription(count, device):
    image = photograph("astronaut", 40, 54).to(device, torch.float64)
    positions = sample_positions(40, 54, count, 3, torch.device("cpu")).numpy()
    detector = torchsal.create("nr", num_samples=count, sigma=40.0, seed=3)
    assert_matches(detector, lambda x: references.nr(x, positions, 40.0), image, 2e-4)


def test_aim_without_blur_agrees_with_transcription(device):
    image = photograph("coffee", 61, 80).to(device, torch.float64)
    detector = torchsal.create("aim", blur=False)
    assert_matches(detector, lambda x: references.aim(x, bank("aim"), blurred=False), image, 1e-6)


@pytest.mark.parametrize("colors", [2, 7, 40, 2000])
def test_hc_on_palettes_under_and_over_its_limits(colors, device):
    picks = (random(60, 70, seed=1) ** 2 * colors).long()
    image = random(3, colors)[:, picks].to(device)
    assert_matches(torchsal.create("hc"), references.hc, image, 1e-3)


def test_ca_stays_close_to_the_exhaustive_search(device):
    image = photograph("chelsea", 76, 100)
    actual = torchsal.create("ca")(image.to(device)).cpu()
    assert np.corrcoef(actual.ravel(), references.ca(as_array(image)).ravel())[0, 1] > 0.97


def test_a_focus_of_ca_appears_gradually(device):
    maps = torch.zeros(4, 1, 1, 60, device=device)
    maps[..., 0] = 1
    maps[:, 0, 0, -1] = maps.new_tensor([0.7, 0.7999, 0.8001, 0.9])
    absent, under, over, present = _distances_from_foci(maps)[:, 0, 0]
    columns = torch.arange(60.0, device=device)
    torch.testing.assert_close(absent, columns)
    torch.testing.assert_close(present, torch.minimum(columns, 59 - columns))
    torch.testing.assert_close(under, over, atol=0.2, rtol=0)


@pytest.mark.parametrize("name", ["itti", "gbvs", "sr", "ca", "aim"])
def test_an_odd_patch_is_found_away_from_the_centre(name, device):
    image = 0.4 + 0.02 * random(3, 160, 200)
    image[:, 40:56, 130:146] = torch.tensor([0.9, 0.7, 0.1]).view(3, 1, 1)
    row, column = divmod(int(torchsal.create(name)(image.to(device)).argmax()), 200)
    assert 36 <= row < 60
    assert 126 <= column < 150


@pytest.mark.parametrize("cyclic", [False, True])
def test_degrees_are_the_equilibrium_of_the_chain(cyclic, device):
    feature = random(1, 7, 9)
    degrees = gaussian_contrast(feature.to(device), 0.15, cyclic)[0].cpu()
    expected = references.markov_equilibrium(feature[0].double().numpy(), cyclic)
    np.testing.assert_allclose(degrees / degrees.sum(), expected, rtol=1e-4)


@pytest.mark.parametrize("cyclic", [False, True])
def test_gaussian_contrast_gradient(cyclic, device):
    planes = random(2, 3, 4, dtype=torch.float64).to(device).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: gaussian_contrast(x, 0.3, cyclic), planes)


@pytest.mark.parametrize("size", [(5, 5), (128, 129), (7, 260)])
def test_filter_responses_are_a_convolution(size, device):
    planes, filters = random(2, 3, *size), random(11, 3, 5, 5, seed=1) - 0.5
    actual = torch.cat(list(filter_responses(planes.to(device), filters)), 1)
    expected = F.conv2d(planes.double(), filters.double()).float()
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [("gbvs", "variant", "x"), ("sr", "variant", 1), ("swd", "patch_size", 0), ("nr", "sigma", 0)],
)
def test_a_bad_setting_is_named(name, setting, value):
    with pytest.raises(ValueError, match=setting):
        torchsal.create(name, **{setting: value})


@pytest.mark.parametrize(
    ("name", "settings", "label", "least"),
    [
        *((name, {}, name.upper(), 0.98) for name in ("ft", "mss", "lc", "hc", "swd")),
        ("gbvs", {"variant": "benchmark"}, "GB", 0.98),
        ("aim", {"blur": False}, "AIM", 0.95),
        ("sr", {}, "SR", 0.95),
        ("ca", {}, "CA", 0.85),
    ],
)
def test_correlates_with_the_benchmark_maps(name, settings, label, least, data_root):
    detector, correlations = torchsal.create(name, **settings), []
    for path in (data_root / "msra10k" / "Imgs").glob("*.jpg"):
        theirs = read_image(data_root / "msra10k" / "Saliency" / f"{path.stem}_{label}.png")[0]
        correlations.append(np.corrcoef(detector(read_image(path)).ravel(), theirs.ravel())[0, 1])
    assert np.median(correlations) >= least


@pytest.mark.slow
def test_reproduce_writes_every_table_and_figure(tmp_path, pytestconfig, monkeypatch):
    reports = []  # Drawing them takes seconds.
    monkeypatch.setattr("torchsal.evaluation.save_report", lambda _, x: reports.append(x.name))
    sets.toronto(tmp_path / "toronto", [sets.points(0), sets.points(1)])
    sets.object_set(tmp_path / "asd", "a", mask="binarymasks/{}.bmp")
    main = runpy.run_path(str(pytestconfig.rootpath / "scripts" / "reproduce"))["main"]
    out = tmp_path / "out"
    result = CliRunner().invoke(main, [str(tmp_path), str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert reports == ["fixations", "components", "clean", "noisy"]
    figures = {path.name.split("-")[1] for path in out.glob("*/zhou-*.png")}
    assert figures == set("123456")
    figures = {path.name.split("-")[1] for path in out.glob("*/scharfenberger-*.png")}
    assert figures == {"2", "3a", "3b", "4", "5"}
    table = (out / "clean" / "table.md").read_text()
    assert all(f"| {name} |" in table for name in [*DETECTORS, "mspca", "msnr", "center"])
