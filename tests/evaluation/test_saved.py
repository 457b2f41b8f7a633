import json

import numpy as np
import pytest
import tifffile
import torch
from scipy import special
from torch.utils.data import Subset

import torchsal
from tests.files import PLAIN, invoke, run
from tests.sets import SIZE, blob, object_set, points, save, toronto
from torchsal import datasets
from torchsal.evaluation import SavedMaps, UnscoredWarning, find_saved_maps

LOGITS = np.random.default_rng(0).normal(0, 2, (2, *SIZE))
LOGS = LOGITS - special.logsumexp(LOGITS, (1, 2), keepdims=True)


@pytest.fixture
def gaze(tmp_path):
    return datasets.Toronto(toronto(tmp_path / "set", [points(0), points(1)]))


def arrays(folder, maps, names="12"):
    for name, values in zip(names, maps, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{name}.npy", values)
    return folder


def scored(maps, dataset, device="cpu"):
    return torchsal.evaluate({"x": maps}, dataset, segment=False, device=device)


def nss(maps):
    """Of `gaze`, by its definition."""
    scores = [((m - m.mean()) / m.std())[points(n) > 0].mean() for n, m in enumerate(maps)]
    return np.mean(scores)


@pytest.mark.parametrize(
    "stored",
    [
        lambda m: m,
        lambda m: m[None, None].astype(">f4"),
        lambda m: np.asfortranarray(m)[..., None],
        lambda m: (m * 1e6).astype(np.int64),
        lambda m: m - 100,
    ],
)
def test_arrays_score_as_their_values(tmp_path, gaze, stored, device):
    save(tmp_path / "maps/1.png", blob())
    result = scored(SavedMaps(arrays(tmp_path / "maps", map(stored, LOGITS))), gaze, device)
    assert result["x"]["nss"] == pytest.approx(nss(LOGITS), abs=1e-4)
    assert "log" not in str(result.notes())


@pytest.mark.parametrize(
    "logs",
    [LOGS, LOGS.astype(np.float16), LOGS + np.log(4), np.where(LOGS < -20, -np.inf, LOGS)],
    ids=["plain", "half", "resized", "zeros"],
)
def test_log_densities_score_as_their_densities(tmp_path, gaze, logs):
    logs = np.minimum(logs, -0.5)
    result = scored(SavedMaps(arrays(tmp_path / "maps", logs)), gaze)
    densities = special.softmax(logs.astype(float), (1, 2))
    bits = np.mean([np.log2(d * d.size)[points(n) > 0].mean() for n, d in enumerate(densities)])
    assert (result["x"]["nss"], result["x"]["ig"]) == pytest.approx((nss(densities), bits), 1e-4)
    assert "x: read as log densities" in str(result.notes())


def test_log_densities_in_tiff_files_and_by_request(tmp_path, gaze):
    for name, values in zip("12", LOGS, strict=True):
        tifffile.imwrite(tmp_path / f"set/{name}.tif", values)
    for maps, expected in [
        (SavedMaps(tmp_path / "set"), np.exp(LOGS)),
        (SavedMaps(tmp_path / "set", log_density=False), LOGS),
        (SavedMaps(arrays(tmp_path / "maps", LOGITS + 200), log_density=True), np.exp(LOGS)),
    ]:
        assert scored(maps, gaze)["x"]["nss"] == pytest.approx(nss(expected), 1e-3)


def test_logits_that_once_look_like_a_resized_density_stay_logits(tmp_path, gaze):
    maps = [LOGITS[0], LOGS[1] - 2]
    result = scored(SavedMaps(arrays(tmp_path / "maps", maps)), gaze)
    assert result["x"]["nss"] == pytest.approx(nss(maps), abs=1e-4)


class Unpickled:
    def __reduce__(self):
        return pytest.fail, ("a pickle was run",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.array([Unpickled()]), "no whole array of numbers"),
        (np.zeros((*SIZE, 3)), r"one \(H, W\) map .* \(48, 64, 3\)"),
        (np.zeros(SIZE, complex), "complex128"),
        (np.full(SIZE, np.nan), "not finite"),
        (None, "no whole array of numbers"),
    ],
)
def test_a_bad_array_is_a_named_failure(tmp_path, gaze, values, message):
    file = arrays(tmp_path / "maps", [LOGITS[0], values]) / "2.npy"
    if values is None:
        file.write_bytes(file.with_stem("1").read_bytes()[:-1])
    with pytest.warns(UnscoredWarning, match=rf"2\.npy .*{message}"):
        assert scored(SavedMaps(file.parent), gaze).names == ["1.jpg"]


def test_the_arrays_that_run_writes_score_as_their_method(tmp_path, gaze):
    assert run(gaze.root, tmp_path / "saved", "--format", "npy").exit_code == 0
    invoke("eval", "toronto", gaze.root, *PLAIN, "--maps", tmp_path / "saved", "-o", tmp_path / "o")
    scores = json.loads((tmp_path / "o/scores.json").read_text())
    assert scores["saved"] == pytest.approx(scores["mspca"], abs=1e-4)


class Mine(list):
    """A dataset that is none of torchsal's."""

    def __init__(self, items, **attributes):
        super().__init__(items)
        vars(self).update(attributes)


@pytest.mark.parametrize(
    ("attributes", "names"),
    [
        ({"names": ["p/v1.0", "q/v1.0"]}, ["p/v1.0", "q/v1.0"]),
        ({"names": np.array(["p/v1.0.jpg", "q/v1.0.jpg"])}, ["p/v1.0.jpg", "q/v1.0.jpg"]),
        ({"images": ["all/p/v1.0.jpg", "all/q/v1.0.jpg"]}, ["p/v1.0.jpg", "q/v1.0.jpg"]),
        ({"names": ["cat"], "images": ["p/v1.0.jpg", "q/v1.0.jpg"]}, ["p/v1.0.jpg", "q/v1.0.jpg"]),
    ],
)
def test_any_dataset_that_names_its_images_will_do(tmp_path, attributes, names):
    dataset = Mine(datasets.Folder(object_set(tmp_path / "set", "ab")), **attributes)
    folder = arrays(tmp_path / "maps", [blob(0), blob(1)], ["p/v1.0", "q/v1.0"])
    for part, expected in (dataset, names), (Subset(dataset, [1]), names[1:]):
        result = torchsal.evaluate(find_saved_maps(folder, part), part, segment=False)
        assert (result.names, result["maps"]["mae"]) == (expected, 0)


def test_unnamed_images_and_shared_maps_are_refused(tmp_path):
    items = [(torch.zeros(3, *SIZE), torch.from_numpy(blob())[None])] * 2
    maps = SavedMaps(arrays(tmp_path, [blob()], "x"))
    with pytest.raises(TypeError, match="needs `names`"):
        scored(maps, Mine(items, images=torch.zeros(2, 3, *SIZE)))
    with pytest.raises(ValueError, match=r"x\.npy could be the map of 2 images"):
        scored(maps, Mine(items, names=["x.jpg", "x.bmp"]))
