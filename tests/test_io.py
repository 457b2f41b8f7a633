import itertools
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import ExifTags, Image, ImageCms

from tests.files import fill, picture
from torchsal.evaluation import SavedMaps
from torchsal.io import ImageError, find_images, output_names, read_image

RGB = np.asarray(picture())
GREY = np.asarray(picture().convert("L"))


def round_trip(image, path, **options):
    image.save(path, **options)
    return read_image(path).permute(1, 2, 0).numpy()


def error(actual, expected):
    return np.abs(actual.astype(float) - np.atleast_3d(expected))


@pytest.mark.parametrize("name", ["x.png", "x.bmp", "x.tif", "x.webp", "x.ppm", "x.jp2"])
def test_lossless_formats_give_their_pixels(tmp_path, name):
    picture().save(tmp_path / name, lossless=True)
    image = read_image(str(tmp_path / name))
    assert image.dtype == torch.uint8 and image.is_contiguous()
    assert np.array_equal(image.permute(1, 2, 0), RGB)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_modes(tmp_path, mode):
    actual = round_trip(picture().convert(mode), tmp_path / "x.jpg", quality=100, subsampling=0)
    assert actual.shape == RGB.shape
    assert error(actual, GREY if mode == "L" else RGB).mean() < 1


# How a camera stores an upright picture, from the EXIF standard's "0th row, 0th column" table.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.swapaxes(0, 1),
    6: RGB.swapaxes(0, 1)[::-1],
    7: RGB.swapaxes(0, 1)[::-1, ::-1],
    8: RGB.swapaxes(0, 1)[:, ::-1],
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("name", ["x.jpg", "x.png", "x.tif", "x.webp"])
def test_orientation(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {".jpg": {"quality": 100, "subsampling": 0}, ".webp": {"lossless": True}}
    stored = Image.fromarray(STORED[orientation])
    actual = round_trip(stored, tmp_path / name, exif=exif, **options.get(name[1:], {}))
    assert error(actual, RGB).mean() < 1
    assert read_image(tmp_path / name, max_size=32).shape == (3, 24, 32)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    "exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0", b"Exif\0\0II*\0\xff\0\0\0"]
)
@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
def test_damaged_metadata_is_ignored(tmp_path, exif, name):
    expected = round_trip(picture(), tmp_path / name)
    actual = round_trip(picture(), tmp_path / name, exif=exif, icc_profile=b"nonsense")
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x.png", GREY.astype(np.uint16) * 257),
        ("x.tif", GREY.astype(np.uint16) * 257),
        ("x.tif", (GREY.astype(np.uint16) * 257).astype(">u2")),
        ("x.pgm", GREY.astype(np.uint16) * 257),
        ("x.tif", GREY.astype(np.float32) / 255),
    ],
)
def test_deep_grey_equals_its_8_bit_twin(tmp_path, name, values):
    actual = round_trip(Image.fromarray(values), tmp_path / name)
    assert actual.dtype == np.float32
    assert error(actual, GREY / 255).max() < 1e-6


def test_a_deep_tiff_may_store_white_as_zero(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", ~(GREY.astype(np.uint16) * 257), photometric="miniswhite")
    assert error(read_image(tmp_path / "x.tif").permute(1, 2, 0).numpy(), GREY / 255).max() < 1e-6


def test_floats_beyond_the_unit_range_are_scaled_not_clipped(tmp_path):
    values = np.array([[-100, 0, 300]], dtype=np.float32)
    assert round_trip(Image.fromarray(values), tmp_path / "x.tif")[0, :, 0].tolist() == [0, 0.25, 1]
    with pytest.raises(ImageError, match="not finite"):
        round_trip(Image.fromarray(values * np.nan), tmp_path / "x.tif")


@pytest.mark.parametrize("colours", [RGB, GREY], ids=["RGBA", "LA"])
@pytest.mark.parametrize(("as_data", "level"), [(False, 255), (True, 0)])
def test_alpha_is_blended(tmp_path, colours, as_data, level):
    alpha = np.random.default_rng(0).choice([0, 100, 255], (*GREY.shape, 1))
    Image.fromarray(np.dstack([colours, alpha]).astype(np.uint8)).save(tmp_path / "x.png")
    actual = read_image(tmp_path / "x.png", as_data=as_data).permute(1, 2, 0).numpy()
    assert error(actual, level + (np.atleast_3d(colours) - float(level)) * alpha / 255).max() < 1


@pytest.mark.parametrize(("name", "mode"), [("x.png", "P"), ("x.gif", "P"), ("x.png", "L")])
def test_a_transparent_colour_is_white(tmp_path, name, mode):
    image = picture().convert(mode)
    hidden = np.asarray(image) == image.getpixel((5, 5))
    actual = round_trip(image, tmp_path / name, transparency=image.getpixel((5, 5)))
    assert np.array_equal(actual, np.where(hidden[..., None], 255, image.convert("RGB")))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_an_embedded_profile_is_applied_but_not_to_data(tmp_path, mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same space under another name, with its red and blue primaries exchanged.
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    stored = Image.fromarray(RGB[..., ::-1]).convert(mode)
    assert error(round_trip(stored, tmp_path / "x.png", icc_profile=swapped), RGB).max() <= 1
    levels = read_image(tmp_path / "x.png", as_data=True).permute(1, 2, 0)
    assert np.array_equal(levels, RGB[..., ::-1])


def test_reduced_decoding_matches_a_resize(tmp_path):
    picture("astronaut", 403, 501).save(tmp_path / "x.jpg", quality=95)
    with Image.open(tmp_path / "x.jpg") as whole:
        expected = np.asarray(whole.resize((60, 48), Image.Resampling.BILINEAR))
    reduced = read_image(tmp_path / "x.jpg", max_size=60).permute(1, 2, 0).numpy()
    assert error(reduced, expected).mean() < 4
    assert read_image(tmp_path / "x.jpg", max_size=1000).shape == (3, 403, 501)


@pytest.mark.parametrize("name", ["x.jpg", "x.png", "x.webp", "x.bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = fill(tmp_path, name) / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImageError, match=name):
        read_image(path)


def test_a_header_that_claims_too_many_pixels_is_refused(tmp_path):
    path = fill(tmp_path, "x.png") / "x.png"
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ImageError, match="limit of 178956970 pixels"):
        read_image(path)


def test_images_are_found_and_litter_is_not(tmp_path):
    images = {"A.JPG", "a b/é è.jpeg", "a b/c/d.tiff", "folder.png/x.webp"}
    fill(tmp_path, *images, "._A.JPG", "__MACOSX/a/x.jpg", ".cache/x.png")
    for name in ("Thumbs.db", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    assert {path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path)} == images


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = fill(tmp_path, "in/a/x.jpg", "elsewhere/y.jpg", "z.jpg") / "in"
    links = {"a/up": root, "top": tmp_path, "self": root / "self", "b": tmp_path / "elsewhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(root)
    assert sorted(find_images(root)) == [root / "a/x.jpg", root / "b/y.jpg"]


def test_output_names():
    names = {
        "a/x.jpg": "a/x.jpg.png",
        "a/x.png": "a/x.png.png",
        "a/x.jpg.png": "a/x.jpg.png.png",
        "b/x.jpg": "b/x.png",
        "b/v1.2.JPG": "b/v1.2.png",
    }
    assert output_names(list(map(Path, names))) == list(map(Path, names.values()))


@pytest.mark.parametrize("seed", range(20))
def test_outputs_never_collide_and_are_found_again(tmp_path, seed):
    endings = (itertools.product([".jpg", ".png"], repeat=count) for count in (1, 2, 3))
    everything = [Path("x" + "".join(ending)) for ending in itertools.chain(*endings)]
    images = random.Random(seed).sample(everything, 2 + seed % 8)
    outputs = output_names(images)
    for output in outputs:
        (tmp_path / output).touch(exist_ok=False)
    for image, output in zip(images, outputs, strict=True):
        assert SavedMaps(tmp_path).find(image, image.name) == tmp_path / output
