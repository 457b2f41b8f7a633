"""Somebody's own detector, by each kind of name and through each interface."""

import sys
import textwrap

import numpy as np
import pytest
import torch

import torchsal
from tests.files import counts, fill, invoke, pixels
from tests.pictures import photograph
from tests.sets import object_set
from torchsal.detectors import registry
from torchsal.transforms import AppendSaliency

MODULE = """
    import torch, torchsal

    class Channel(torchsal.Detector):
        "One channel."

        def __init__(self, channel=0, **common):
            super().__init__(**common)
            self._index = channel

        def score(self, images):
            return images[:, self._index, None]

    class Plain(torch.nn.Module):
        def __init__(self, channel=0):
            super().__init__()
            self.mix = torch.nn.Conv2d(3, 1, 1, bias=False)
            self.mix.weight.data = torch.eye(3)[channel].view(1, 3, 1, 1)
            self.noise = torch.nn.Dropout()

        def forward(self, images):
            return self.noise(self.mix(images))

    def make(channel=0):
        return Channel(channel)

    class Wrong(torchsal.Detector):
        def score(self, images):
            return images
"""
NAMES = ["mine.maps:Channel", "mine.maps:Plain", "mine.maps:make", "installed", "registered"]


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/maps.py").write_text(textwrap.dedent(MODULE))
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    entries = "installed = mine.maps:Channel\nbroken = nowhere:X\nmspca = mine.maps:Wrong"
    (info / "entry_points.txt").write_text(f"[torchsal.detectors]\n{entries}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    torchsal.register("registered", registry.find("mine.maps:Channel"))
    yield
    for module in "mine", "mine.maps":
        del sys.modules[module]


@pytest.mark.parametrize("name", NAMES)
def test_in_run_with_settings_that_decide_what_is_current(name, tmp_path):
    source, out = fill(tmp_path / "in", "x.png"), tmp_path / "out"
    for channel, expected in (1, (1, 0, 0)), (1, (0, 1, 0)), (2, (1, 0, 0)):
        result = invoke("run", source, out, "-m", name, "--set", f"{name}.channel={channel}")
        assert counts(result) == expected
        plane = pixels(source / "x.png")[..., channel]
        assert (
            np.abs(pixels(out / "x.png") - 255 * (plane - plane.min()) / np.ptp(plane)).max() < 0.51
        )
    assert (
        "no setting 'colour'" in invoke("run", source, out, "-m", name, "--set", "colour=1").output
    )


@pytest.mark.parametrize("name", NAMES)
def test_in_eval_evaluate_and_a_transform(name, tmp_path):
    root, image = object_set(tmp_path / "set"), photograph()
    dataset = torchsal.datasets.Folder(root)
    expected = torchsal.evaluate({"x": lambda images: images[:, :1]}, dataset, segment=False)["x"]
    for methods in name, [name], {name: name}:
        scores = torchsal.evaluate(methods, dataset, segment=False)[name]
        assert scores == pytest.approx(expected, abs=0.01)
    assert f"{scores['mae']:.4f}" in invoke("eval", "folder", root, "-m", name).output
    appended = AppendSaliency(name).eval()(image)[3:]
    torch.testing.assert_close(appended, torchsal.functional.stretch(image[:1]))


def test_an_edit_to_its_file_remakes_the_outputs(tmp_path):
    arguments = "run", fill(tmp_path / "in", "x.png"), tmp_path / "out", "-m", NAMES[0]
    invoke(*arguments)
    (tmp_path / "mine/maps.py").write_text(
        textwrap.dedent(MODULE).replace("n images[", "n -images[")
    )
    del sys.modules["mine.maps"]
    assert counts(invoke(*arguments)) == (1, 0, 0)


def test_the_list_has_them_and_a_broken_one_harms_no_other():
    assert torchsal.list_detectors()[-3:] == ["registered", "broken", "installed"]
    *_, broken, installed = invoke("list").output.splitlines()
    assert "No module named 'nowhere'" in broken and installed.endswith("One channel.")
    assert type(torchsal.create("mspca")) is torchsal.MultiscalePCA


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torchsal.register("mspca", torchsal.Center), "taken"),
        (lambda: torchsal.register("registered", torchsal.Center), "taken"),
        (lambda: torchsal.register("a,b", torchsal.Center), "letters"),
        (lambda: torchsal.register("x", torchsal.Center()), "a class or a function"),
        (lambda: torchsal.create("mine.maps:Absent"), "cannot load.*Absent"),
        (lambda: torchsal.create("builtins:dict"), "must make a torch.nn.Module"),
        (lambda: torchsal.create("mine.maps:Wrong")(photograph()), r"Wrong must give \(B, 1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError, ImportError), match=message):
        call()
