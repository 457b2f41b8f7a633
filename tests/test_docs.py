"""The examples of the manual and the docstrings run, and their names and links lead somewhere."""

import doctest
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import torchsal
from tests.datasets.test_objects import LAYOUTS
from tests.files import fill, invoke, pixels
from tests.sets import blob, object_set, osie, points, save, study, toronto
from torchsal.detectors import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_CODE = [page for page in PAGES if "```python" in page.read_text("utf-8")]
WITH_EXAMPLES = [
    path for path in sorted(ROOT.glob("torchsal/**/*.py")) if ">>> " in path.read_text("utf-8")
]
NAMESPACES = [torchsal, *filter(inspect.ismodule, map(torchsal.__getattr__, torchsal.__all__))]
PUBLIC = {
    f"{space.__name__}.{name}": getattr(space, name)
    for space in NAMESPACES
    for name in space.__all__
    if callable(getattr(space, name))
}
NEVER_RAISE = {"PairedTest", "Gaze", "is_litter", "is_output", "list_detectors", "output_names"}


@pytest.fixture
def workplace(tmp_path, monkeypatch, tiny_dino):
    """A working folder with the files that the examples speak of."""
    for name, (image, mask) in {name: layout for name, *layout in LAYOUTS[::-1]}.items():
        object_set(tmp_path / "data" / name, "abc", image, mask)
    toronto(tmp_path / "data/toronto", [points(0), points(1)])
    osie(tmp_path / "data/osie", [[(9, 9), (30, 20)]])
    study(tmp_path / "data/fixations", "image,x,y\na.jpg,30,20\nb.jpg,9,9\n")
    mit = fill(tmp_path / "data/mit1003", "ALLSTIMULI/a.jpeg")
    for kind in "fixPts", "fixMap":
        save(mit / f"ALLFIXATIONMAPS/a_{kind}.jpg", points(0) * 255)
    for stem in "abc":
        save(tmp_path / f"my-model/{stem}.png", blob())
    (fill(tmp_path, "photos/a.jpg", "photos/b.jpg") / "notes.txt").write_text("no picture")
    one_rank = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 1}
    for name, value in (one_rank | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_every_python_block_of_a_page_runs(page, workplace):
    blocks, names = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S), {}
    for block in blocks:
        exec(block, names)
    assert len(blocks) == page.read_text("utf-8").count("```python")


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: f"{path.parent.name}.{path.stem}")
def test_docstring_examples(path, workplace):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    given = {"torch": torch, "torchsal": torchsal}
    failed, tried = doctest.testmod(importlib.import_module(name), extraglobs=given)
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_its_errors_and_an_example(name):
    value = PUBLIC[name]
    is_error = isinstance(value, type) and issubclass(value, Exception)
    assert ">>> " in value.__doc__
    assert "Raises:" in value.__doc__ or is_error or value.__name__ in NEVER_RAISE


def test_every_detector_and_namespace_is_in_the_reference():
    assert set(registry.DETECTORS.values()) <= set(PUBLIC.values())
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.rst"))
    assert set(re.findall(r"automodule:: (\S+)", text)) == {space.__name__ for space in NAMESPACES}


def test_every_documented_name_resolves_after_a_bare_import():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = set(re.findall(r"(?<![\w/\".-])torchsal(?:\.\w+)+", text)) - {"torchsal.detectors"}
    assert "torchsal.evaluation.save_report" in names
    subprocess.run([sys.executable, "-c", "\n".join(["import torchsal", *names])], check=True)


def test_the_readmes_picture_is_the_demos(tmp_path):
    assert invoke("demo", tmp_path).exit_code == 0
    drawn = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert np.abs(pixels(ROOT / "docs/images/demo.jpg") - drawn).mean() < 3


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
