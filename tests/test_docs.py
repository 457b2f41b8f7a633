"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    path for path in sorted(ROOT.glob("torchsal/**/*.py")) if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", ["../README", "detectors", "mspca", "msnr"])
def test_page_examples_give_maps(page):
    code = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text("utf-8"), re.S
    )
    exec("\n".join(code), names := {})
    assert any(torch.is_tensor(value) and value.shape[-3] == 1 for value in names.values())


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    failed, tried = doctest.testmod(importlib.import_module(name), extraglobs={"torch": torch})
    assert (failed, tried > 0) == (0, True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_documented_name_resolves_after_a_bare_import():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = set(re.findall(r"(?<![\w/\".-])torchsal(?:\.\w+)+", text))
    assert "torchsal.evaluation.save_report" in names
    subprocess.run([sys.executable, "-c", "\n".join(["import torchsal", *names])], check=True)
