"""`--write json` and `--write coco`."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import torchsal
from tests.files import PLAIN, TORCHRUN, contents, counts, fill, invoke, launch, run
from torchsal.runner.records import run_lengths

COCO = ("--write", "coco")


def squares(path, orientation=1):
    """300×200 when upright."""
    scene, exif = Image.new("RGB", (300, 200), "white"), Image.Exif()
    scene.paste("red", (30, 40, 110, 150))
    scene.paste("red", (200, 70, 260, 130))
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    scene.rotate(90 * (orientation == 6), expand=True).save(path, exif=exif)
    return path


def names(out):
    return [x["file_name"] for x in json.loads((out / "annotations.json").read_text())["images"]]


@pytest.mark.parametrize(("options", "slack"), [([], 0), (["--output-size", 100], 4)])
def test_json_is_in_the_upright_originals_pixels(tmp_path, device, options, slack):
    source, aspects = squares(tmp_path / "x.png", 6), {"1:1": 1, "9:16": 9 / 16, "2.0": 2}
    asked = [word for aspect in aspects for word in ("--aspect", aspect)]
    invoke("run", source, tmp_path / "x.json", "-m", "object", "--device", device, *asked, *options)
    record = json.loads((tmp_path / "x.json").read_text())
    image = torchsal.io.read_image(source).to(device)
    found = torchsal.find_objects(image)
    assert (record["width"], record["height"], len(found["boxes"])) == (300, 200, 2)
    boxes, scores = ([x[key] for x in record["objects"]] for key in ("box", "score"))
    np.testing.assert_allclose(boxes, found["boxes"].cpu(), atol=slack)
    expected = [found["confidence"], *found["scores"].tolist()]
    np.testing.assert_allclose([record["confidence"], *scores], expected, atol=1e-3 + slack / 20)
    assert list(record["crops"]) == list(aspects)
    for name, aspect in aspects.items():
        expected = torchsal.find_crop(image, aspect, detector="object").cpu()
        np.testing.assert_allclose(record["crops"][name], expected, atol=slack)


def test_pycocotools_reads_the_masks(tmp_path):
    coco = pytest.importorskip("pycocotools.coco")
    source = squares(tmp_path / "in/a/x.png", 6)
    Image.new("RGB", (40, 30), "grey").save(tmp_path / "in/wall.png")
    invoke("run", tmp_path / "in", tmp_path, *COCO, "--device", "cpu")
    data = coco.COCO(tmp_path / "annotations.json")
    images = {x["file_name"]: (x["id"], x["width"], x["height"]) for x in data.imgs.values()}
    assert images == {"wall.png": (1, 40, 30), "a/x.png": (2, 300, 200)}
    masks = torchsal.find_objects(torchsal.io.read_image(source))["masks"].numpy()
    assert not data.getAnnIds(1) and len(masks) == 2
    for annotation, mask in zip(data.loadAnns(data.getAnnIds(2, 1)), masks, strict=True):
        assert np.array_equal(data.annToMask(annotation), mask)
        assert annotation["bbox"] == coco.maskUtils.toBbox(annotation["segmentation"]).tolist()
        assert annotation["area"] == mask.sum()


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999, 1])
def test_run_lengths_are_pycocotools(share):
    encode = pytest.importorskip("pycocotools.mask").encode
    mask = np.random.default_rng(0).random((90, 70)) < share
    assert run_lengths(mask) == encode(np.asfortranarray(mask, "u1"))["counts"].decode()


def test_coco_resumes_and_follows_its_folder(tmp_path):
    source, out = fill(tmp_path / "in", "a.jpg", "b.jpg", "c.jpg"), tmp_path / "out"
    saves = [mock.DEFAULT, KeyboardInterrupt]
    with mock.patch("torchsal.io.store.save", wraps=torchsal.io.store.save, side_effect=saves):
        assert run(source, out, *COCO, "--workers", 0).exit_code == 130
    assert not (out / "annotations.json").exists()
    assert counts(run(source, out, *COCO)) == (2, 1, 0)
    written = (out / "annotations.json").stat().st_ino
    assert counts(run(source, out, *COCO)) == (0, 3, 0)
    assert (out / "annotations.json").stat().st_ino == written

    (source / "a.jpg").unlink()
    (source / "b.jpg").write_bytes(b"spoilt")
    assert counts(run(fill(source, "d.jpg"), out, *COCO)) == (1, 1, 1)
    assert names(out) == ["c.jpg", "d.jpg"]
    moved = fill(source.rename(tmp_path / "moved"), "e.jpg", "b.jpg")
    assert counts(run(moved, out, *COCO)) == (1, 3, 0)
    assert counts(run(moved, out, *COCO, "--center-prior")) == (4, 0, 0)


@pytest.mark.parametrize("case", ["foreign", "edited", "other names", "same names", "a part"])
def test_a_coco_file_with_other_work_in_it_stays(tmp_path, case):
    source, out = fill(tmp_path / "in", "a.jpg", "b.jpg"), tmp_path / "out"
    run(source, out, *COCO)
    path = out / "annotations.json"
    if case == "foreign":
        path.write_text("{}")
    elif case == "edited":
        path.write_text(path.read_text().replace('"object"', '"cat"'))
    elif case == "other names":
        source = fill(tmp_path / "other", "c.jpg")
    elif case == "same names":
        source = squares(fill(tmp_path / "other", "a.jpg") / "b.jpg").parent
        shutil.rmtree(out / ".annotations.json.parts")
    else:
        source /= "a.jpg"
    before = path.read_bytes()
    result = run(source, out, *COCO)
    assert result.exit_code == 1 and str(path) in result.stderr and path.read_bytes() == before
    assert run(source, out, *COCO, "--overwrite").exit_code == (case in ("foreign", "edited"))


@pytest.mark.slow
def test_two_ranks_write_one_coco_file(tmp_path):
    for name in "0.png", "2.png", "a/3.png":
        squares(tmp_path / "in" / name)
    source, out = tmp_path / "in", tmp_path / "out"
    (source / "1.jpg").write_bytes(b"not an image")  # The second rank's first file.
    arguments = ("run", source, out, *PLAIN, *COCO, "--batch-size", 1)
    process = launch(*TORCHRUN, "--nproc-per-node=2", "-m", "torchsal", *arguments)
    run(source, tmp_path / "alone", *COCO, "--batch-size", 1)
    assert "3 written, 0 up to date, 1 failed" in process.communicate(timeout=120)[0]
    assert names(out) == ["0.png", "2.png", "a/3.png"]
    assert contents(out) == contents(tmp_path / "alone")
