"""Runs the code on the recipes page."""

import re
import shlex
from pathlib import Path

import pytest
import torch

from tests.files import TORCHRUN, contents, fill, launch

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text("utf-8")
LAYER, LOSS, LIGHTNING, AUGMENTATION, CLUSTER_JOB = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


def execute(code):
    torch.manual_seed(0)
    names = {}
    exec(code, names)
    return names


def test_a_layer_in_a_classifier():
    model = execute(LAYER)["model"]
    assert model[1].weight.grad[:, 3].any()
    assert not any(key.startswith("0.") for key in model.state_dict())


def test_a_weighted_loss_under_ddp(monkeypatch):
    one_rank = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 1}
    for name, value in (one_rank | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0}).items():
        monkeypatch.setenv(name, str(value))
    losses = execute(LOSS)["losses"]
    assert losses[-1] < 0.7 * losses[0]


def test_metrics_as_losses_in_lightning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert execute(LIGHTNING)["trainer"].callback_metrics["val/cc"] > 0.7


def test_augmentation():
    names = execute(AUGMENTATION)
    assert names["images"].shape == (8, 3, 32, 32) and names["images"].min() < 0
    torch.testing.assert_close(names["labels"].sum(1), torch.ones(8))


@pytest.mark.slow
def test_a_cluster_job(tmp_path):
    fill(tmp_path / "photos", "a.jpg", "b/c.jpg", "b/d.jpg", "unlisted.png")
    script = CLUSTER_JOB.replace("torchrun --standalone", shlex.join(TORCHRUN))
    process = launch("sh", "-ec", script, cwd=tmp_path)
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    assert set(contents(tmp_path / "maps")) == {"a.png", "b/c.png", "b/d.png"}
