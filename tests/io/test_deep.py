import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from tests.files import picture
from torchsal.io import ImageError, read_image

RGB = np.asarray(picture())
GREY = np.asarray(picture().convert("L"))


def round_trip(image, path, **options):
    image.save(path, **options)
    return read_image(path).permute(1, 2, 0).numpy()


def error(actual, expected):
    return np.abs(actual.astype(float) - np.atleast_3d(expected))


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


def assert_shows(path, expected, tolerance=0.6):
    image = read_image(path)
    levels = image if image.dtype == torch.uint8 else 255 * image
    assert error(levels.permute(1, 2, 0).numpy(), expected).max() <= tolerance


WRITERS = {
    "x.png": lambda path, values: path.write_bytes(imagecodecs.png_encode(values)),
    "x.jp2": lambda path, values: path.write_bytes(imagecodecs.jpeg2k_encode(values)),
    "x.tif": lambda path, values: tifffile.imwrite(path, values, compression="lzw"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("twin", [GREY, RGB], ids=["grey", "colour"])
def test_a_sensors_bits_in_a_16_bit_file(tmp_path, name, bits, twin):
    WRITERS[name](tmp_path / name, (twin / 255 * (2**bits - 1)).round().astype(np.uint16))
    assert_shows(tmp_path / name, twin)


def test_white_in_a_deep_colour_jpeg_2000_stays_white(tmp_path):
    WRITERS["x.jp2"](tmp_path / "x.jp2", np.full((40, 40, 3), 65535, np.uint16))
    assert_shows(tmp_path / "x.jp2", 255, 0)


@pytest.mark.parametrize("name", WRITERS)
def test_a_dark_16_bit_image_stays_dark(tmp_path, name):
    WRITERS[name](tmp_path / name, (GREY // 20).astype(np.uint16) * 257)
    assert_shows(tmp_path / name, GREY // 20)


def test_a_declared_depth_is_used_however_dark_the_picture(tmp_path):
    values = (GREY // 8 / 255 * 4095).round().astype(np.uint16)
    bits = np.unpackbits(values.astype(">u2").view("u1").reshape(-1, 2), axis=1)[:, 4:]
    tags = {256: 64, 257: 48, 258: 12, 262: 1, 273: 98, 278: 48, 279: bits.size // 8}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    (tmp_path / "x.tif").write_bytes(header + np.packbits(bits).tobytes())
    (tmp_path / "x.jp2").write_bytes(imagecodecs.jpeg2k_encode(values, bitspersample=12))
    for name in "x.tif", "x.jp2":
        assert_shows(tmp_path / name, GREY // 8)


@pytest.mark.parametrize("twin", [GREY, RGB], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("dtype", "white"), [("f2", 1), ("f4", 1), ("f8", 1), ("u4", 2**32 - 1), ("i4", 4095)]
)
def test_every_kind_of_tiff_sample(tmp_path, twin, dtype, white):
    photometric = "rgb" if twin.ndim == 3 else "minisblack"
    values = (twin / 255 * white).astype(dtype)
    tifffile.imwrite(tmp_path / "x.tif", values, photometric=photometric)
    assert_shows(tmp_path / "x.tif", twin)


def test_a_deep_tiff_in_planes_and_on_its_side(tmp_path):
    stored = RGB.swapaxes(0, 1)[::-1].transpose(2, 0, 1).astype(np.uint16) * 257
    options = {"photometric": "rgb", "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "x.tif", stored, extratags=[(274, "H", 1, 6)], **options)
    assert_shows(tmp_path / "x.tif", RGB)


@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_deep_grey_with_alpha(tmp_path, name):
    alpha = np.arange(64) % 2 * np.ones_like(GREY)
    values = np.dstack([GREY, 255 * alpha]).astype(np.uint16) * 257
    if name == "x.tif":
        tifffile.imwrite(tmp_path / name, values, photometric="minisblack", extrasamples=[2])
    else:
        WRITERS[name](tmp_path / name, values)
    assert_shows(tmp_path / name, np.where(alpha, GREY, 255))


def test_an_unsupported_tiff_gets_its_true_cause(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", GREY.astype(np.complex64))
    with pytest.raises(ImageError, match="complex64 samples"):
        read_image(tmp_path / "x.tif")
