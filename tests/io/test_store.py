"""Any sequence of runs, failures and kills loses no good output and touches no foreign file."""

import errno
import itertools
import json
import random
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from tests.files import contents
from torchsal.io import is_output, store
from torchsal.io.original import Picture
from torchsal.io.writers import JSON, LEDGERED, NPY, PNG, Jpeg, Log, WebP
from torchsal.runner.job import Job, run_job
from torchsal.runner.records import Annotations
from torchsal.runner.render import FloatMap, GreyMap
from torchsal.runner.report import LOG_NAME

NAMES = ("a.bmp", "a.png", "b.png", "d/c.bmp")
STEPS = ("write_bytes", "hardlink_to", "replace", "unlink")


class Killed(BaseException):
    pass


class Signed(nn.Module):
    """The image itself, with the setting in its top rows: an output says what it is of."""

    def __init__(self, setting):
        super().__init__()
        self.setting = setting

    def forward(self, images):
        if not self.setting:
            raise RuntimeError("a bad setting")
        maps = images[:, :1] / 255
        maps[..., :8, :] = self.setting / 255
        return maps


class SignedPart(Annotations):
    def __call__(self, source, saliency):
        return {"signs": saliency[0, [-1, 0], 0].tolist(), "annotations": []}


def signs(path):
    """The level and the setting of each image in an output."""
    if path.suffix == ".json":
        record = json.loads(path.read_bytes())
        found = [255 * np.array(image["signs"]) for image in record.get("images", [record])]
    elif path.suffix == ".npy":
        found = [255 * np.load(path)[[-1, 0], 0]]
    else:
        found = [np.asarray(Image.open(path).convert("L"))[[-1, 0], 0]]
    return [tuple(round(float(sign)) for sign in pair) for pair in found]


KINDS = [
    (GreyMap(), PNG, None),
    (GreyMap(), Jpeg(100), None),
    (GreyMap(), WebP(None), None),
    (FloatMap(), NPY, None),
    (SignedPart(None), JSON, "a.json"),
]


def failing_at(step, error, patch):
    """Make one change to the disk fail midway. After a kill, nothing more reaches the disk."""
    calls = itertools.count()

    def failing(change):
        def attempt(path, *arguments, **options):
            call = next(calls)
            if call == step and change.__name__ == "write_bytes":
                change(path, arguments[0][:50])
            if call == step or (call > step and isinstance(error, Killed)):
                raise error
            return change(path, *arguments, **options)

        return attempt

    for name in STEPS:
        patch.setattr(Path, name, failing(getattr(Path, name)))


@pytest.mark.parametrize("seed", range(30))
def test_any_history_keeps_good_outputs_and_foreign_files(tmp_path, monkeypatch, seed):
    chance, out, levels = random.Random(seed), tmp_path / "out", itertools.count(10)
    image_at, foreign = {}, {}  # by grey level, the source; by name, the bytes
    render, writer, coco = KINDS[seed % len(KINDS)]

    def outputs():
        """The source that each good output is of, its level and its setting."""
        files = (out / name for name in contents(out) if name not in foreign)
        found = (pair for file in files if file.suffix == writer.suffix for pair in signs(file))
        return [(image_at[level], level, setting) for level, setting in found]

    def run(root, setting):
        job = Job(Signed(setting), render, torch.device("cpu"), workers=0, writer=writer)
        return run_job(job, root, out, name=coco)

    for _ in range(40):
        root, before = tmp_path / chance.choice(["x", "y"]), outputs()
        source = root / chance.choice(NAMES)
        source.parent.mkdir(parents=True, exist_ok=True)
        action = chance.choices(["add", "spoil", "delete", "plant", "run"], [5, 1, 1, 0.5, 7])[0]
        if action == "add":
            image_at[level := next(levels)] = source
            Image.new("L", (4, 8 + level), level).save(source)
        elif action == "spoil":
            source.write_bytes(b"BM")
        elif action == "delete":
            source.unlink(missing_ok=True)
        elif action == "plant":
            name = chance.choice(
                [LOG_NAME, ".torchsal-mine.tmp", *(x + writer.suffix for x in ("a", "b", "a.bmp"))]
            )
            out.mkdir(exist_ok=True)
            foreign[name] = chance.randbytes(9)
            (out / name).write_bytes(foreign[name])
            continue
        else:
            with monkeypatch.context() as patch, suppress(Killed):
                error = chance.choice([Killed(), OSError(errno.ENOSPC, ""), OSError(errno.EIO, "")])
                failing_at(chance.randrange(12), error, patch)
                run(root, chance.randrange(3))
        assert {image for image, *_ in before} <= {image for image, *_ in outputs()}
        assert foreign.items() <= contents(out).items()

    report = run(root, 2)
    if coco in foreign or (coco and report.stopped):
        assert (out / coco).exists() or "no images" in report.stopped
        return
    failed = {root / failure.name for failure in report.failures}
    wanted = {file: np.asarray(Image.open(file))[-1, 0] for file in set(root.rglob("*.*")) - failed}
    current = {image: level for image, level, setting in outputs() if setting == 2}
    assert wanted.items() <= current.items()
    assert not wanted or {path.name for path in out.glob(".*.tmp")} <= foreign.keys()
    if coco and wanted:
        assert sorted(signs(out / coco)) == sorted((level, 2) for level in wanted.values())


@pytest.mark.parametrize(
    ("writer", "content"),
    [
        *((x, Picture(Image.new("L", (2, 2)))) for x in (PNG, Jpeg(80), WebP(80))),
        (NPY, np.zeros(2)),
        (JSON, {}),
        (LEDGERED, b"1"),
        (Log("# x"), ["a"]),
    ],
)
@pytest.mark.parametrize("links", [True, False])
def test_each_writer_replaces_its_own_files_only(tmp_path, monkeypatch, writer, content, links):
    if not links:
        monkeypatch.setattr(Path, "hardlink_to", mock.Mock(side_effect=PermissionError))
    path = tmp_path / "x.png"
    assert [store.save(path, content, writer) for _ in range(2)] == [False, True]
    path.write_bytes(b"mine")
    store.remove(path, writer)
    with pytest.raises(FileExistsError, match="in the way"):
        store.save(path, content, writer)
    assert path.read_bytes() == b"mine" and not list(tmp_path.glob("*.tmp"))


def test_a_file_that_another_run_sweeps_away_is_written_again(tmp_path, monkeypatch):
    write, sweeps = Path.write_bytes, [store.sweep] * 2

    def write_and_lose(path, content):
        write(path, content)
        if sweeps:
            sweeps.pop()(tmp_path)

    monkeypatch.setattr(Path, "write_bytes", write_and_lose)
    store.save(tmp_path / "x.png", Image.new("L", (2, 2)), PNG)
    assert not sweeps and is_output(tmp_path / "x.png")


def test_files_that_belong_together_stay_as_they_were_on_a_full_disk(tmp_path, monkeypatch):
    store.save_files(tmp_path, {"a": b"old", "b": b"old"})
    failing_at(1, OSError(errno.ENOSPC, ""), monkeypatch)
    with pytest.raises(OSError):
        store.save_files(tmp_path, {"a": b"new", "b": b"new"})
    assert contents(tmp_path) == {"a": b"old", "b": b"old", ".torchsal-written": mock.ANY}
