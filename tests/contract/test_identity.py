"""Each argument of each detector is part of its identity, so that other settings remake outputs."""

import copy
import inspect
import json
import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from torchvision.transforms import v2

import torchsal
from tests.pictures import photograph
from torchsal.detectors.identity import identify, keywords

OTHERS = {
    "backend": "torch",
    "bands": "all",
    "channel_weights": (1, 2, 1),
    "features": nn.Conv2d(3, 2, 4),
    "interpolation": "nearest",
    "mean": 0.1,
    "model": "/somebody/else",
    "patch_sizes": (30, 20),
    "std": 0.9,
    "wavelet": "db2",
}


def other_value(key, default):
    if key == "variant":
        return {"authors": "benchmark", "benchmark": "authors"}[default]
    if key in OTHERS:
        return OTHERS[key]
    return not default if isinstance(default, bool) else default + 2


def test_changing_any_argument_changes_the_identity(name, detector):
    parameters = (
        inspect.signature(torchsal.Detector).parameters
        | inspect.signature(type(detector)).parameters
    )
    before = identify(detector)
    assert set(keywords(type(detector))) == parameters.keys() - {"common"} <= before.keys()
    for key in keywords(type(detector)):
        after = identify(torchsal.create(name, **{key: other_value(key, parameters[key].default)}))
        assert after[key] != before[key] and "somebody" not in json.dumps(after)


def test_use_and_copying_leave_the_identity(detector):
    before = identify(detector)
    detector(photograph("coffee", 30, 40))
    assert identify(copy.deepcopy(detector).eval()) == before == json.loads(json.dumps(before))


@pytest.mark.parametrize(
    "build",
    [
        lambda other: nn.Conv2d(3, 2, 4).apply(lambda layer: layer.bias.data.fill_(other)),
        lambda other: nn.AvgPool2d(4 + other),
        lambda other: nn.Sequential(v2.Normalize([0.5], [0.2 + other])),
        lambda other: v2.Lambda(lambda images: images + other),
    ],
)
def test_features_of_one_class_differ_by_weights_and_settings(build):
    def identity(other):
        torch.manual_seed(0)
        return identify(torchsal.ObjectSaliency(features=build(other)))

    assert identity(0) == identity(0) != identity(1)


@pytest.mark.slow
def test_a_networks_identity_is_the_same_in_every_process(tiny_dino, tmp_path):
    tiny_dino.save_pretrained(tmp_path)
    script = """
import sys, torchsal
from torchsal.detectors.identity import identify
print(identify(torchsal.create("gaze-dino", model=sys.argv[1])))
"""
    command = [sys.executable, "-c", script, tmp_path]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second
