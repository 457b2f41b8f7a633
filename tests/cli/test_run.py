"""The commands' options, and the pictures that they write."""

import sys

import click
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import torchsal
from tests.files import contents, fill, invoke, launch, picture, pixels, run
from tests.pictures import NAMES
from torchsal.cli import main
from torchsal.cli.options import parse_settings
from torchsal.cli.run import run_command


@pytest.fixture
def source(tmp_path):
    return fill(tmp_path / "in", "x.png") / "x.png"


@pytest.fixture
def red_square(source):
    scene = Image.new("RGB", (200, 60), "grey")
    scene.paste("red", (160, 20, 180, 40))
    scene.save(source)
    return source


def written(source, *arguments):
    folder = source.parents[1] / "out"
    result = run(source, folder, *arguments)
    assert result.exit_code == 0, result.output
    return pixels(folder / "x.png")


def saliency(source, **settings):
    return torchsal.MultiscalePCA(backend="torch", **settings)(torchsal.io.read_image(source))


def test_help_does_not_import_torch():
    output = launch(sys.executable, "-X", "importtime", "-m", "torchsal", "--help").communicate()[0]
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "Usage: torchsal" in output and "click" in imported
    assert not imported & {"torch", "numpy"}


def test_list_gives_each_detector_a_line():
    lines = invoke("list").output.splitlines()
    assert [line.split()[0] for line in lines] == torchsal.list_detectors()
    assert "gradients" in lines[torchsal.list_detectors().index("mspca")]
    assert ["onnx" in lines[torchsal.list_detectors().index(x)] for x in ("gaze", "hc")] == [1, 0]


def test_demo_writes_maps_and_a_sheet_and_spares_a_users_sheet(tmp_path):
    for _ in range(2):
        assert invoke("demo", tmp_path, "-m", "center").exit_code == 0
    names = {f"center/{name}.png" for name in ("astronaut", "cat", "coffee", "rocket")}
    assert set(contents(tmp_path)) == names | {"sheet.png"}
    assert pixels(tmp_path / "sheet.png").std() > 30
    before = contents(fill(tmp_path, "sheet.png"))
    assert invoke("demo", tmp_path, "-m", "center").exit_code == 1
    assert contents(tmp_path) == before


def test_the_map_is_the_detectors(source, device):
    options = ("--set", "num_components=2", "--blur", 0.04, "--center-prior", "--device", device)
    expected = torchsal.CenterPrior()(torchsal.Blur(0.04)(saliency(source, num_components=2)))
    assert np.abs(written(source, *options) - 255 * expected[0].numpy()).max() < 0.8


def test_the_default_is_object_on_any_mix_of_sizes(tmp_path, device):
    sizes = {"a.png": (48, 64), "b.png": (48, 64), "c.png": (70, 33), "d.png": (1, 1)}
    for (name, size), subject in zip(sizes.items(), NAMES, strict=True):
        picture(subject, *size).save(tmp_path / name)
    assert invoke("run", tmp_path, tmp_path / "out", "--device", device).exit_code == 0
    for name in sizes:
        expected = torchsal.ObjectSaliency()(torchsal.io.read_image(tmp_path / name).to(device))
        assert np.abs(pixels(tmp_path / "out" / name) - 255 * expected[0].cpu().numpy()).max() < 0.8


def test_a_cutout_is_draws(source, device):
    image = torchsal.io.read_image(source)
    expected = torchsal.draw.cutout(image, saliency(source)).permute(1, 2, 0).numpy()
    cutout = written(source, "--write", "cutout", "--device", device)
    assert 0.02 < (cutout[..., 3] > 0).mean() < 0.98 and np.abs(cutout - expected).mean() < 0.1


def logo(colour, shape):
    picture = Image.new("RGBA", (300, 120), (9, 99, 199, 0))
    draw = ImageDraw.Draw(picture)
    if shape == "bars":
        for left in range(190, 270, 16):
            draw.rectangle([left, 30, left + 7, 90], colour)
    else:
        getattr(draw, shape)([190, 25, 270, 95], colour)
    return picture


@pytest.mark.parametrize("shape", ["ellipse", "rectangle", "bars"])
@pytest.mark.parametrize("colour", ["white", "black", (20, 60, 160, 140)])
def test_a_logo_on_transparency_survives(source, colour, shape):
    logo(colour, shape).save(source)
    original = pixels(source)
    visible = original[..., 3] > 0
    cutout = written(source, "-m", "object", "--write", "cutout")
    assert (cutout[..., 3] <= original[..., 3]).all() and not cutout[~visible].any()
    assert (cutout == original).all(-1)[visible].mean() > 0.6
    assert cutout[..., 3].sum() > 0.95 * original[..., 3].sum()
    mask = written(source, "-m", "object", "--write", "mask") > 0
    assert not mask[~visible].any() and mask[visible].mean() > 0.95
    for method in ["-m", "object"], []:
        invoke("run", source, source.with_name("crop.png"), "--write", "crop", *method)
        crop = pixels(source.with_name("crop.png"))
        assert crop.shape == (120, 120, 4) and crop[..., 3].sum() == original[..., 3].sum()


def test_a_photograph_with_clear_corners_still_loses_its_ground(source):
    rounded = picture().convert("RGBA")
    rounded.putpixel((0, 0), (0, 0, 0, 0))
    rounded.save(source)
    alpha = written(source, "-m", "object", "--write", "cutout")[..., 3]
    assert (alpha == 255).any() and (alpha == 0).mean() > 0.3


def test_an_overlay_blends_heat_colours(source, device):
    from matplotlib import colormaps

    heat = 255 * colormaps["inferno"](written(source, "--device", device))[..., :3]
    overlay = written(source, "--write", "overlay", "--device", device)
    assert np.abs(overlay - 0.65 * heat - 0.35 * pixels(source)).max() < 0.51


@pytest.mark.parametrize("rule", ["otsu", "twice-mean", "mean-shift"])
def test_a_mask_is_the_segmentation(red_square, rule, device):
    image = torchsal.io.read_image(red_square).to(device)
    expected = torchsal.segment.METHODS[rule](torchsal.MultiscalePCA(backend="torch")(image), image)
    assert expected.any()
    actual = written(red_square, "--write", "mask", "--segment", rule, "--device", device)
    assert np.array_equal(actual, 255 * expected[0].cpu().numpy())


def test_every_segmentation_is_offered():
    option = next(option for option in run_command.params if option.name == "segment")
    assert list(option.type.choices) == list(torchsal.segment.METHODS)


def test_a_crop_holds_the_object(red_square, device):
    crop = written(red_square, "--write", "crop", "--aspect", "4:3", "--device", device)
    assert crop.shape == (60, 80, 3)
    assert (crop == (255, 0, 0)).all(-1).sum() == 400


def test_output_size_only_shrinks(source):
    assert written(source, "--output-size", 32).shape == (24, 32)
    assert written(source, "--output-size", 500).shape == (48, 64)


@pytest.mark.parametrize("kind", ["map", "overlay", "cutout", "crop"])
def test_a_16_bit_image_gives_the_picture_of_its_twin(source, kind):
    grey = np.asarray(picture().convert("L"))
    Image.fromarray(grey).save(source)
    expected = written(source, "--write", kind)
    Image.fromarray(grey.astype(np.uint16) * 257).save(source)
    scale = 257 if kind == "crop" else 1  # A crop keeps its bits.
    assert np.abs(written(source, "--write", kind) / scale - expected).mean() < 0.01


def test_settings_are_parsed_for_each_method():
    assignments = ["a.size=1", "size=30,20", "a-b.sigma=0.5", "on=false", "max=none", "name=db2"]
    common = {"on": False, "max": None, "name": "db2"}
    assert parse_settings(["a", "a-b"], assignments) == {
        "a": {"size": 1, **common},
        "a-b": {"size": (30, 20), "sigma": 0.5, **common},
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "nothing"], "unknown detector 'nothing'"),
        (["--set", "colour=3"], "no setting 'colour'; choose from patch_sizes, "),
        (["--set", "num_components=0"], "num_components"),
        (["--set", "num_components"], "KEY=VALUE"),
        (["--set", "msnr.levels=2"], "'msnr' is not among"),
        (["--set", "normalize=false"], "8-bit"),
        (["--blur", "28"], "--blur"),
        (["--device", "abacus"], "cannot use the device 'abacus'"),
        (["--device", f"cuda:{torch.cuda.device_count()}"], "cannot use the device"),
        (["--aspect", "1"], "needs --write crop"),
        (["--write", "crop", "--aspect", "4:0"], "such as 16:9"),
        (["--segment", "otsu"], "needs --write mask"),
        (["--blur", "0", "--blur", "0.1"], "more than once"),
        (["--set", "whiten=true", "--set", "whiten=false"], "more than once"),
        (["--files", "-"], "IN is the folder"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(source, tmp_path, arguments, message):
    result = run(source, tmp_path / "out", *arguments)
    assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "out").exists()


def test_no_option_drops_a_value_that_was_given_before():
    options = [option for command in main.commands.values() for option in command.params]
    with_values = [o for o in options if isinstance(o, click.Option) and not o.is_flag]
    assert len(with_values) > 20 and all(option.multiple for option in with_values)
