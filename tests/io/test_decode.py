import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from tests.files import fill, picture
from torchsal.io import ImageError, read_image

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


@pytest.mark.parametrize("kind", ["xmp", "profile"])
def test_a_png_with_megabytes_of_metadata(tmp_path, kind):
    limit, chunks = PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", "<rdf:li/>" * 300_000, zip=True)
    options = {"pnginfo": chunks} if kind == "xmp" else {"icc_profile": bytes(3_000_000)}
    assert np.array_equal(round_trip(picture(), tmp_path / "x.png", **options), RGB)
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_an_avif_is_cut_to_its_crop_box(tmp_path):
    whole = round_trip(picture(), tmp_path / "x.avif", icc_profile=bytes(28))
    data = bytearray((tmp_path / "x.avif").read_bytes())
    # The profile's box is as long as a crop box. A crop is essential, and comes last.
    at, boxes = data.index(b"ipco") + 4, 1
    while data[at + 4 : at + 12] != b"colrprof":
        at, boxes = at + int.from_bytes(data[at : at + 4]), boxes + 1
    data[at + 4 : at + 40] = b"clap" + struct.pack(">8i", 32, 1, 20, 1, -8, 2, 6, 1)
    at = data.index(b"ipma") + 15
    links = data[at : at + data[at - 1]]
    data[at : at + len(links)] = bytes([*(link for link in links if link != boxes), boxes | 128])
    (tmp_path / "x.avif").write_bytes(data)
    assert np.array_equal(read_image(tmp_path / "x.avif").permute(1, 2, 0), whole[20:40, 12:44])


def test_alpha_is_kept_on_request_if_there_is_any(tmp_path):
    rgba = np.dstack([RGB, GREY])
    Image.fromarray(rgba).save(tmp_path / "x.png")
    assert np.array_equal(read_image(tmp_path / "x.png", keep_alpha=True).permute(1, 2, 0), rgba)
    picture().convert("RGBA").save(tmp_path / "x.png")
    assert len(read_image(tmp_path / "x.png", keep_alpha=True)) == 3
