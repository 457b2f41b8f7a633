import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.io import savemat

from tests.files import fill
from tests.sets import blob, osie, points, save, toronto
from torchsal import datasets


@pytest.mark.parametrize("variable", ["white", "eyeData"])
def test_toronto_pairs_by_number_from_any_nearby_root(tmp_path, variable):
    toronto(tmp_path / "set", [points(seed) for seed in range(11)], variable)
    deepest = tmp_path / "set/eyetrackingdata/fixdens/Original Image Set"
    for root in (deepest, *deepest.parents[:4]):
        dataset = datasets.Toronto(root)
        assert dataset.names[9] == "10.jpg"
        np.testing.assert_array_equal(dataset[9][1].fixations[0], points(9))
    blurred = ndimage.gaussian_filter(points(9).astype(float), 20, mode="constant", truncate=8)
    np.testing.assert_allclose(dataset[9][1].density[0], blurred / blurred.max(), atol=1e-6)


def test_toronto_names_a_wrong_variable(tmp_path):
    with pytest.raises(ValueError, match="white or eyeData"):
        datasets.Toronto(toronto(tmp_path, [points(0)], "other"))


def test_mit1003_reads_its_fixations_through_jpeg_artefacts(tmp_path):
    fill(tmp_path, "ALLSTIMULI/i1.jpeg")
    save(tmp_path / "ALLFIXATIONMAPS/i1_fixPts.jpg", points(0) * 255)
    with pytest.raises(FileNotFoundError, match="i1_fixMap"):
        datasets.MIT1003(tmp_path)
    save(tmp_path / "ALLFIXATIONMAPS/i1_fixMap.jpg", blob().astype(np.uint8) * 200, quality=100)
    _, gaze = datasets.MIT1003(tmp_path)[0]
    np.testing.assert_array_equal(gaze.fixations[0], points(0))
    np.testing.assert_allclose(gaze.density[0], blob(), atol=0.02)


def test_osie_counts_from_one_and_drops_what_is_off_the_picture(tmp_path):
    osie(tmp_path, [[(1, 1), (64.2, 47.6), (0.2, 9), (70, 9)], [(1.4, 0.6)], []])
    expected = np.zeros((48, 64))
    expected[0, 0], expected[47, 63] = 2, 1
    for root in tmp_path, tmp_path / "data/stimuli", tmp_path / "data/eye":
        np.testing.assert_array_equal(datasets.create("osie", root)[0][1].fixations[0], expected)
    assert "2 of 5 fixations lie outside" in datasets.OSIE(tmp_path).notes()[0]
    as_pysaliency = datasets.OSIE(tmp_path, origin=0).fixations(0)[0].nonzero().tolist()
    assert as_pysaliency == [[0, 1], [1, 1], [9, 0]]
    (tmp_path / "data/stimuli/1001.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"1001\.jpg"):
        datasets.OSIE(tmp_path)
    savemat(tmp_path / "data/eye/fixations.mat", {"fixations": np.eye(3)})
    with pytest.raises(ValueError, match="img and subjects"):
        datasets.OSIE(tmp_path)


@pytest.mark.parametrize("count", [0, 1, 20, 5000])
def test_a_density_is_the_blurred_histogram_of_its_points(count, device):
    xy = np.random.default_rng(count).uniform(-2, 66, (count, 2))
    counts = np.histogram2d(xy[:, 1], xy[:, 0], (np.arange(49), np.arange(65)))[0]
    gaze = datasets.gaze_from_points(torch.from_numpy(xy).to(device), (48, 64))
    blurred = ndimage.gaussian_filter(counts, 0.03 * 64, mode="constant", truncate=8)
    np.testing.assert_array_equal(gaze.fixations[0], counts)
    np.testing.assert_allclose(gaze.density[0], blurred / (blurred.max() or 1), atol=1e-6)


@pytest.mark.parametrize(
    ("xy", "size", "sigma", "message"),
    [([1, 2, 3], (9, 9), 1, r"\(N, 2\)"), ([], (1, 9, 9), 1, "height"), ([], (9, 9), 0, "sigma")],
)
def test_a_density_needs_pairs_a_size_and_a_width(xy, size, sigma, message):
    with pytest.raises(ValueError, match=message):
        datasets.gaze_from_points(xy, size, sigma=sigma)
