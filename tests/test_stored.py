"""What release 0.1.0 wrote still opens, and is still known as torchsal's own.

tests/stored/0.1.0 holds its `run -m mspca` and `eval -m center` of a set of two small images, its
pickled models, and their maps of one of the images.
"""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import torchsal
from tests.files import contents, counts, fill, invoke, run
from torchsal.io import is_output, read_image

STORED = Path(__file__).with_name("stored") / "0.1.0"


@pytest.fixture
def old(tmp_path):
    root = shutil.copytree(STORED, tmp_path / "old")
    for image in (root / "set/images").iterdir():
        os.utime(image, (1_700_000_000,) * 2)  # as it was, which git does not keep
    return root


def test_old_maps_are_ours_and_are_remade(old):
    assert all(map(is_output, [*old.glob("maps/*.png"), old / "report/curves.png"]))
    result = run(old / "set/images", old / "maps")
    assert counts(result) == (2, 0, 0) and "2 replaced" in result.stderr
    assert set(contents(old / "maps")) == {"cat.png", "rocket.png"}


def test_an_old_map_of_another_picture_stays(old):
    assert counts(run(fill(old / "other", "cat.jpg"), old / "maps")) == (0, 0, 1)
    assert (old / "maps/cat.png").read_bytes() == (STORED / "maps/cat.png").read_bytes()


def test_an_old_report_is_replaced_by_one_with_its_scores(old):
    options = "--limit", 1, "--no-segment", "--maps", old / "maps", "-o", old / "report"
    assert invoke("eval", "folder", old / "set", *options).exit_code == 0
    before, after = (json.loads((x / "report/scores.json").read_text()) for x in (STORED, old))
    assert {name: after["center"][name] for name in before["center"]} == pytest.approx(
        before["center"], abs=1e-4
    )
    assert "maps" in after


def test_old_pickles_give_their_maps():
    models = pickle.loads((STORED / "models.pickle").read_bytes())
    image = read_image(STORED / "set/images/rocket.jpg")
    for name, expected in np.load(STORED / "maps.npz").items():
        model = models[name]
        # The maps of these two have changed since.
        if isinstance(model, torchsal.ObjectSaliency | torchsal.GazeSaliency):
            features = model.features and model.features.module
            others = {"center_prior": model.center_prior} if "gaze" in name else {}
            expected = 255 * type(model)(features=features, **others)(image).numpy()
        assert np.abs(255 * model(image).numpy() - expected).mean() < 0.6, name
    assert torch.equal(models["append"](image), torchsal.transforms.AppendSaliency("mspca")(image))
    assert models["crop"](image).shape == (3, 32, 32)
    assert models["mix"](image.expand(2, -1, -1, -1), torch.tensor([0, 1]))[1].shape == (2, 3)
