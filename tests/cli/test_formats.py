"""Sizes and formats, and that every kind of output is kept and protected alike."""

import json
import os

import numpy as np
import pytest
from PIL import Image, ImageOps

import torchsal
from tests.files import contents, counts, fill, invoke, picture, pixels, run
from torchsal.io import read_image
from torchsal.io.original import read_original

KINDS = {
    "jpg": ["--write", "crop", "--size", "20x10", "--format", "jpeg"],
    "webp": ["--write", "cutout", "--format", "webp"],
    "npy": ["--format", "npy"],
    "json": ["--write", "json"],
}


@pytest.fixture
def source(tmp_path):
    return fill(tmp_path / "in", "x.png") / "x.png"


@pytest.mark.parametrize("suffix", KINDS)
def test_every_kind_is_resumed_and_protected(tmp_path, suffix):
    names = [f"{stem}.bmp" for stem in ("kept", "changed", "cut", "edited", "longer", "taken")]
    out = fill(tmp_path, *names) / "out"
    kept, _, cut, edited, longer, taken = (out / n.replace("bmp", suffix) for n in names)
    assert counts(run(tmp_path, out, *KINDS[suffix])) == (6, 0, 0)
    fill(tmp_path, "changed.bmp")
    os.truncate(cut, cut.stat().st_size - 30)
    content = bytearray(edited.read_bytes())
    content[-12] ^= 1
    mine = {edited: content, longer: longer.read_bytes() + b"mine", taken: b"mine"}
    for path, content in mine.items():
        path.write_bytes(content)
    before = kept.read_bytes()
    assert counts(run(tmp_path, out, *KINDS[suffix], "--files", "-", input="\n".join(names))) == (
        2,
        3,
        1,
    )
    assert kept.read_bytes() == before
    result = run(tmp_path, out, *KINDS[suffix], "--center-prior", "--overwrite")
    assert counts(result)[0] == 3 and result.stderr.count("in the way") == 3
    assert {path: path.read_bytes() for path in mine} == mine


@pytest.mark.parametrize("format", ["jpeg", "webp"])
def test_quality_is_a_setting(source, tmp_path, format):
    errors = []
    for quality in 20, 98:
        options = "--write", "crop", "--aspect", "4:3", "--format", format, "--quality", quality
        assert counts(run(source, tmp_path / "out", *options)) == (1, 0, 0)
        [output] = (tmp_path / "out").iterdir()
        assert Image.open(output).format == format.upper()
        errors.append(np.abs(pixels(output) - pixels(source)).mean())
    assert errors[0] > 1.5 * errors[1] and errors[1] < 4


def test_jpegs_in_place_spare_their_sources_and_are_not_inputs(tmp_path):
    before = contents(fill(tmp_path, "x.jpg", "y.png"))
    assert counts(run(tmp_path, tmp_path, *KINDS["jpg"], "--overwrite")) == (2, 0, 0)
    assert counts(run(tmp_path, tmp_path, *KINDS["webp"])) == (2, 0, 0)
    assert counts(run(tmp_path, tmp_path, *KINDS["jpg"])) == (0, 2, 0)
    after = contents(tmp_path)
    assert before.items() <= after.items()
    assert after.keys() - before.keys() == {"x.jpg.jpg", "y.jpg", "x.webp", "y.webp"}


@pytest.mark.parametrize("normalize", [True, False])
def test_npy_holds_the_detectors_floats(source, tmp_path, normalize):
    run(source, tmp_path, "--format", "npy", "--set", f"normalize={normalize}")
    expected = torchsal.MultiscalePCA(backend="torch", normalize=normalize)(read_image(source))
    for mode in None, "r":
        found = np.load(tmp_path / "x.npy", mmap_mode=mode)
        np.testing.assert_allclose(found, expected[0].numpy(), atol=1e-4, rtol=1e-4, strict=True)


def test_a_mask_in_webp_is_lossless(source, tmp_path):
    for name in "x.png", "x.webp":
        run(source, tmp_path / name, "--write", "mask")
    assert np.array_equal(pixels(tmp_path / "x.webp")[..., 1], pixels(tmp_path / "x.png"))


@pytest.mark.parametrize("image", [(1, 1), (3, 2), (900, 4), (5, 700), (640, 481)])
def test_a_thumbnail_has_its_exact_size(source, tmp_path, image):
    picture().resize(image).save(source, "JPEG")
    for size in (32, 18), (1, 90):
        run(source, tmp_path, "-m", "center", "--write", "crop", "--size", "{}x{}".format(*size))
        assert Image.open(tmp_path / "x.png").size == size


def test_a_thumbnail_is_sharp_though_little_is_decoded(source, tmp_path):
    large = Image.fromarray(np.tile(picture("cat", 200, 260), (8, 8, 1)))
    large.save(source, "JPEG", quality=95)
    assert read_original(source, scale=0.2).image.shape == (3, 400, 520)
    run(source, tmp_path, "-m", "center", "--write", "crop", "--size", "390x300")
    expected = np.asarray(ImageOps.fit(large, (390, 300), Image.Resampling.LANCZOS)).astype(int)
    found = pixels(tmp_path / "x.png")
    assert np.abs(found - expected).mean() < 3
    assert np.abs(np.diff(found, axis=0)).mean() > 0.9 * np.abs(np.diff(expected, axis=0)).mean()


def test_with_no_method_crops_are_composed(source, tmp_path):
    picture("astronaut", 160, 60).save(source)
    image = read_image(source)
    left, top, right, bottom = box = torchsal.find_crop(image, 3 / 2).tolist()
    assert box != torchsal.find_crop(image, 3 / 2, detector="object").tolist()
    for kind in "crop", "json":
        invoke("run", source, tmp_path, "--write", kind, "--aspect", "3:2", "--device", "cpu")
    assert np.array_equal(pixels(tmp_path / "x.png"), pixels(source)[top:bottom, left:right])
    assert json.loads((tmp_path / "x.json").read_text())["crops"] == {"3:2": box}


@pytest.mark.parametrize(
    ("name", "head"),
    [("a.PNG", b"\x89PNG"), ("a.jpeg", b"\xff\xd8"), ("a.npy", b"\x93NUMPY"), ("a.json", b"{")],
)
def test_out_may_name_the_file_of_one_image(source, tmp_path, name, head):
    out = tmp_path / "new" / name
    assert [counts(run(source, out)) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    before = contents(out.parent)
    assert list(before) == [name] and before[name].startswith(head)
    other = fill(tmp_path, "a.bmp", "b.bmp") / "b.bmp"
    assert counts(run(other, out)) == (0, 0, 1) and contents(out.parent) == before
    assert counts(run(other, out, "--overwrite")) == (1, 0, 0)


def test_a_folder_may_be_named_like_a_file(source, tmp_path):
    for out in f"{tmp_path}/maps.png/", tmp_path / "maps.png":
        assert run(source.parent, out).exit_code == 0
    assert set(contents(tmp_path / "maps.png")) == {"x.png"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *((f"in out --write crop --size {x}", "320x180") for x in "0x5 5 5x -5x5 5x5x5".split()),  # noqa: SIM905
        ("in out --write crop --size 20000x20000", "limit"),
        ("in out --write crop --size 17000x9 --format webp", "16383"),
        ("in out --size 8x8", "needs --write crop"),
        ("in out --write crop --size 8x8 --aspect 2", "leave out --aspect"),
        ("in out --write crop --size 8x8 --output-size 9", "leave out --output-size"),
        ("in out --write crop --aspect 1 --aspect 2", "more than once"),
        ("in out --format gif", "--format"),
        ("in out --write cutout --format jpeg", "needs png or webp"),
        ("in out --write mask --format jpeg", "needs png or webp"),
        ("in out --write crop --format npy", "not npy"),
        ("in out --write coco --format png", "not png"),
        ("in out --quality 80", "--quality needs"),
        ("in out --format jpeg --quality 0", "--quality"),
        ("in out --write mask --format webp --quality 80", "never lossy"),
        ("in out --write json --set normalize=false", "--format npy"),
        ("in out --format npy --set normalize=false --blur 0.1", "undo"),
        ("in out.png", "IN is a folder"),
        ("in/x.png out.tif", "cannot write .tif"),
        ("in/x.png out.jpg --format png", "contradicts"),
        ("in/x.png out.jpg --write cutout", "needs png or webp"),
        ("in/x.png out.png --write json", "not png"),
        ("in/x.png in/../in/x.png --overwrite", "the image itself"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(source, monkeypatch, words, message):
    monkeypatch.chdir(root := source.parents[1])
    before = sorted(root.rglob("*")), contents(root)
    result = run(*words.split())
    assert result.exit_code == 2 and message in result.output
    assert (sorted(root.rglob("*")), contents(root)) == before
