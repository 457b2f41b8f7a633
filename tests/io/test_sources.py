"""Bytes, open files and PIL images give what their path gives; and HEIC."""

import os
from io import BytesIO, StringIO

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms

import torchsal
from tests.files import picture
from torchsal.io import ImageError, read_image
from torchsal.io.decode import read_size

RGB = np.asarray(picture())
GREY = np.asarray(picture().convert("L"))
KEYWORDS = [{}, {"as_data": True}, {"keep_alpha": True}, {"max_size": 40, "keep_alpha": True}]
LOSSLESS = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}


def sideways():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


def red_and_blue_exchanged():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))


FILES = {
    "turned.jpg": lambda path: picture().save(path, exif=sideways()),
    "turned.tif": lambda path: picture().save(path, exif=sideways()),
    "cmyk.jpg": lambda path: picture().convert("CMYK").save(path),
    "profile.png": lambda path: picture().save(path, icc_profile=red_and_blue_exchanged()),
    "alpha.png": lambda path: Image.fromarray(np.dstack([RGB, GREY])).save(path, exif=sideways()),
    "palette.gif": lambda path: picture().convert("P").save(path, transparency=0),
    "bits.png": lambda path: picture().convert("1").save(path),
    "deep.png": lambda path: Image.fromarray(GREY * np.uint16(16)).save(path),
    "float.tif": lambda path: Image.fromarray(GREY / np.float32(100)).save(path),
}


@pytest.fixture(params=FILES)
def path(request, tmp_path):
    FILES[request.param](tmp_path / request.param)
    return tmp_path / request.param


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
def test_every_kind_of_source_gives_the_paths_image(path, keywords):
    expected, content = read_image(path=path, **keywords), path.read_bytes()
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    with path.open("rb") as file, os.fdopen(reading, "rb") as pipe, Image.open(path) as image:
        file.read(5)
        for source in content, bytearray(content), memoryview(content), file, pipe, image:
            assert torch.equal(read_image(source, **keywords), expected)
        assert not file.closed and not pipe.closed


def test_a_pil_image_is_neither_changed_nor_shared(path):
    with Image.open(path) as image, Image.open(path) as twin:
        read_image(image, max_size=8)
        read_image(image, keep_alpha=True).zero_()
        twin.load()
        assert (image.size, image.tobytes()) == (twin.size, twin.tobytes())
        assert image.getexif() == twin.getexif()


def test_detectors_take_pil_images(path):
    detector, image = torchsal.create("ft", backend="torch"), read_image(path)
    with Image.open(path) as opened:
        assert torch.equal(detector(opened), detector(image))
        torch.testing.assert_close(detector([opened, image]), [detector(image)] * 2)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (b"", ImageError, "<bytes>: not an image"),
        (BytesIO(b"no picture"), ImageError, "<BytesIO>: not an image"),
        (StringIO("no picture"), TypeError, '"rb"'),
        (RGB, TypeError, "got ndarray"),
        (None, TypeError, "one source"),
    ],
)
def test_bad_sources(source, error, message):
    with pytest.raises(error, match=message):
        read_image(source)


def test_a_truncated_pil_image_is_named(tmp_path):
    picture().save(path := tmp_path / "x.png")
    path.write_bytes(path.read_bytes()[:2000])
    with Image.open(path) as image, pytest.raises(ImageError, match=r"x\.png.*truncated"):
        read_image(image)


def heic(path, mode, pixels, **options):
    import pillow_heif  # Here, since scripts/gpu-check collects tests on machines without it.

    size = pixels.shape[1::-1]
    pillow_heif.from_bytes(mode, size, pixels.tobytes()).save(path, **LOSSLESS, **options)
    return read_image(path, keep_alpha=True).permute(1, 2, 0).numpy().astype(float)


def test_a_heic_is_turned_once_and_has_its_profile_applied(tmp_path):
    stored, path = np.rot90(RGB)[..., ::-1], tmp_path / "x.heic"
    options = {"exif": sideways().tobytes(), "icc_profile": red_and_blue_exchanged()}
    assert np.abs(heic(path, "RGB", stored, **options) - RGB).max() <= 1
    assert read_size(path) == (48, 64)
    with Image.open(path) as image:
        assert torch.equal(read_image(image), read_image(path))
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(ImageError, match=r"x\.heic"):
        read_image(path)


@pytest.mark.parametrize(
    ("mode", "pixels"), [("RGB", RGB), ("RGBA", np.dstack([RGB, GREY])), ("L", GREY[..., None])]
)
def test_a_heic_of_10_bits(tmp_path, mode, pixels):
    actual = heic(tmp_path / "x.heic", f"{mode};16", pixels * np.uint16(257))
    assert np.abs(actual * (255 if actual.max() <= 1 else 1) - pixels).max() <= 1


def test_a_heic_that_names_display_p3_by_its_code(tmp_path):
    srgb_red = np.full((64, 64, 3), (234, 51, 35), np.uint8)
    actual = heic(tmp_path / "x.heic", "RGB", srgb_red, color_primaries=12)
    assert np.abs(actual - (255, 0, 0)).max() <= 3
