"""Crops and cut-outs have their source's own pixels and credits, and none of its secrets."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import ExifTags, Image, ImageOps, IptcImagePlugin
from PIL.PngImagePlugin import PngInfo

from tests.files import counts, picture, pixels, run
from torchsal.io import read_image
from torchsal.io.original import read_original

TAGS = ExifTags.Base
WIDE = imagecodecs.cms_profile("adobergb")
GREY = imagecodecs.cms_profile("gray", gamma=1.0)
XMP = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<r:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:t="http://ns.adobe.com/tiff/1.0/"
 xmlns:p="http://ns.adobe.com/photoshop/1.0/" p:City="SECRET" p:Credit="Agency" t:Orientation="6">
<dc:rights><r:Alt><r:li xml:lang="x-default">© Zoë &amp; Co</r:li></r:Alt></dc:rights>
</r:Description></r:RDF></x:xmpmeta><?xpacket end="w"?>"""


def made(source, suffix, *options):
    """A crop that is all of a 4:3 image, unless the options say otherwise."""
    options = options or ("--write", "crop", "--aspect", "4:3")
    output = source.with_name(f"out.{suffix}")
    assert counts(run(source, output, "-m", "center", *options)) == (1, 0, 0)
    return Image.open(output)


def iptc_segment(records):
    content = b"".join(struct.pack(">3BH", 28, 2, n, len(x)) + x for n, x in records.items())
    block = b"Photoshop 3.0\08BIM\4\4\0\0" + len(content).to_bytes(4) + content
    return struct.pack(">2H", 0xFFED, len(block) + 2) + block


def phone_photograph(path):
    exif = Image.Exif()
    exif.update({TAGS.Orientation: 6, TAGS.Artist: "Zoë".encode(), TAGS.Model: "SECRET"})
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (48.0, 8.0, 1.5), 18: "SECRET"})
    extra = iptc_segment({80: "Zoë".encode("cp1252"), 90: b"SECRET", 115: b"Archive"})
    options = {"icc_profile": WIDE, "dpi": (150, 300), "comment": "SECRET", "extra": extra}
    stored = picture().transpose(Image.Transpose.ROTATE_90)
    stored.save(path, quality=95, exif=exif, xmp=XMP.encode(), **options)
    return path


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("png", ()),
        ("jpg", ()),
        ("webp", ()),
        ("jpg", ("--write", "crop", "--size", "16x12")),
        ("png", ("--write", "cutout")),
        ("webp", ("--write", "cutout", "--output-size", 32)),
    ],
)
def test_what_is_kept_of_a_phones_photograph(tmp_path, suffix, options):
    output = made(phone_photograph(tmp_path / "x.jpg"), suffix, *options)
    exif, xmp = output.getexif(), output.info["xmp"].decode()
    assert output.width > output.height and output.info["icc_profile"] == WIDE
    dpi = output.info.get("dpi") or (exif[TAGS.XResolution], exif[TAGS.YResolution])
    assert tuple(map(round, dpi)) == (300, 150)
    assert exif[TAGS.Artist].encode("latin-1").decode() == "Zoë"
    assert all(text in xmp for text in ("© Zoë &amp; Co", "Agency", "Archive"))
    assert not {TAGS.Orientation, TAGS.GPSInfo} & exif.keys() and "Orientation" not in xmp
    assert b"SECRET" not in (tmp_path / f"out.{suffix}").read_bytes()
    if suffix == "jpg":
        assert IptcImagePlugin.getiptcinfo(output)[2, 80].decode() == "Zoë"


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_a_turned_file_is_turned_once(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[TAGS.Orientation] = orientation
    picture().save(source := tmp_path / f"x.{suffix}", exif=exif)
    original, expected = read_original(source), read_image(source)
    assert original.size == expected.shape[1:] and torch.equal(original.image, expected)
    assert np.array_equal(original.picture.pixels, expected.permute(1, 2, 0))


def test_a_tiff_that_pillow_cannot_open_keeps_its_credits(tmp_path):
    tags = [(TAGS.Artist, "s", 0, "Jo"), (TAGS.XMLPacket, "B", len(XMP.encode()), XMP.encode())]
    tifffile.imwrite(
        source := tmp_path / "x.tif", np.float32(picture()) / 255, extratags=tags, photometric="rgb"
    )
    text = made(source, "png").text
    assert (text["Author"], text["Copyright"]) == ("Jo", "© Zoë & Co")


@pytest.mark.parametrize("kind", ["crop", "cutout"])
def test_pixels_are_not_converted(tmp_path, kind):
    source = phone_photograph(tmp_path / "x.jpg")
    own = np.asarray(ImageOps.exif_transpose(Image.open(source))).astype(int)
    assert np.abs(own - read_image(source).permute(1, 2, 0).numpy()).mean() > 3
    found = np.asarray(made(source, "png", *["--write", kind] * (kind == "cutout")).convert("RGBA"))
    solid = found[..., 3] == 255
    assert solid.any() and (found[..., :3] == own).all(-1)[solid].mean() > 0.9


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_pngs_texts_reach_other_formats_and_damaged_blocks_do_no_harm(tmp_path):
    texts = PngInfo()
    for key, text in {"Copyright": "© 李", "Location": "SECRET", "XML:com.adobe.xmp": "<a"}.items():
        texts.add_itxt(key, text)
    picture().save(source := tmp_path / "x.png", pnginfo=texts, exif=b"II*\0nonsense")
    text = made(source, "png").text
    assert text["Copyright"] == "© 李" and "Location" not in text
    assert "© 李".encode() in made(source, "jpg").info["xmp"]


@pytest.mark.parametrize(
    ("mode", "profile", "modes"),
    [
        ("L", GREY, {"png": "L", "jpg": "L", "webp": "RGB"}),
        ("1", None, {"png": "L", "jpg": "L"}),
        ("P", WIDE, {"png": "RGB", "jpg": "RGB"}),
        ("CMYK", None, {"png": "RGB", "jpg": "CMYK", "webp": "RGB"}),
        ("LA", GREY, {"png": "LA", "jpg": "L", "webp": "RGBA"}),
        ("RGBA", WIDE, {"png": "RGBA", "jpg": "RGB", "webp": "RGBA"}),
    ],
)
def test_each_mode_looks_the_same_in_each_format(tmp_path, mode, profile, modes):
    stored, source = picture().convert(mode, palette=Image.Palette.ADAPTIVE), tmp_path / "x.tif"
    if mode[-1] == "A":
        stored.putalpha(Image.linear_gradient("L").resize(stored.size))
    stored.save(source, icc_profile=profile)
    for suffix, expected in modes.items():
        output = made(source, suffix)
        is_converted = expected[:1] != ("R" if mode == "P" else mode[0])
        assert output.mode == expected and "dpi" not in output.info
        assert output.info.get("icc_profile") == (None if is_converted else profile)
        difference = read_image(output).float() - read_image(source)
        is_flattened_linear = (mode, suffix) == ("LA", "jpg")  # so blended in another space
        assert difference.abs().mean() < (20 if is_flattened_linear else 7)
    assert made(source, "png", "--write", "cutout").mode == ("LA" if mode[0] in "L1" else "RGBA")


def test_a_palettes_clear_colour_becomes_alpha(tmp_path):
    stored = picture().quantize(8)
    stored.save(source := tmp_path / "x.gif", transparency=3)
    assert np.array_equal(made(source, "png"), Image.open(source).convert("RGBA"))
    assert (pixels(tmp_path / "out.png")[..., 3] == 0).any()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_crop_in_png_keeps_16_bits(tmp_path, channels):
    words = np.random.default_rng(0).integers(2**16, size=(40, 30, channels), dtype="u2").squeeze()
    tags = [(TAGS.Orientation, "H", 1, 6), (TAGS.Copyright, "s", 0, "Jo")]
    tifffile.imwrite(source := tmp_path / "x.tif", words, extratags=tags, resolution=(600, 600))
    output = made(source, "png")
    assert output.text["Copyright"] == "Jo" and round(output.info["dpi"][0]) == 600
    found = imagecodecs.png_decode((tmp_path / "out.png").read_bytes())
    assert np.array_equal(found, np.rot90(words, -1))
    assert made(source, "png", "--write", "crop", "--size", "8x6").mode[0] in "LR"
