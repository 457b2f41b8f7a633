"""Pictures as the bytes of image files, with their metadata and a private note."""

import struct
import zlib
from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from torchsal.io.original import Picture

_PNG_HEADER = 33  # the signature and the IHDR chunk
_RIFF_HEADER, _VP8X = 12, 18
_FULL_CHROMA = 90  # from this quality on, a JPEG's colours are as sharp as its brightness


def png(picture: Picture, texts: dict[str, str]) -> bytes:
    """Of a picture that is not CMYK. It has 16 bits if the picture has."""
    chunks = PngInfo()
    for key, text in (texts | picture.credits.png_texts()).items():
        chunks.add_text(key, text)
    if packet := picture.credits.xmp_packet():
        chunks.add_itxt("XML:com.adobe.xmp", packet.decode())
    exif = _exif(picture) if picture.credits.exif else b""
    options = {"pnginfo": chunks, "dpi": picture.dpi, "exif": exif, "icc_profile": picture.profile}
    if picture.words is None:
        # On photographs and maps, run lengths pack nearly as well as a full search for matches.
        return _saved(picture.pixels, "PNG", compress_level=1, compress_type=zlib.Z_RLE, **options)
    import imagecodecs

    # Pillow cannot write such pixels, nor imagecodecs the metadata.
    deep = bytes(imagecodecs.png_encode(np.ascontiguousarray(picture.words), level=1))
    described = _saved(Image.new("L", (1, 1)), "PNG", **options)
    metadata = described[_PNG_HEADER : described.rindex(b"IDAT") - 4]
    return deep[:_PNG_HEADER] + metadata + deep[_PNG_HEADER:]


def jpeg(picture: Picture, quality: int, note: bytes) -> bytes:
    """The note is an APP15 segment: unlike a comment, no gallery shows it as a caption."""
    picture = picture.in_modes(("L", "RGB", "CMYK"))
    segments = {0xFFEF: note, 0xFFED: picture.credits.photoshop_block()}
    # Other files state their resolution in the JFIF segment, which CMYK has not.
    has_exif = any(picture.credits) or picture.pixels.mode == "CMYK"
    return _saved(
        picture.pixels,
        "JPEG",
        quality=quality,
        subsampling="4:2:0" if picture.pixels.mode == "RGB" and quality < _FULL_CHROMA else "4:4:4",
        dpi=picture.dpi or (0, 0),
        exif=_exif(picture) if has_exif else b"",
        xmp=picture.credits.xmp_packet(),
        icc_profile=picture.profile,
        extra=b"".join(struct.pack(">2H", k, len(x) + 2) + x for k, x in segments.items() if x),
    )


def webp(picture: Picture, quality: int | None, note: bytes) -> bytes:
    """Lossless if there is no quality. The note is a chunk that other programs pass over."""
    picture = picture.in_modes(("RGB", "RGBA"))
    plain = _saved(
        picture.pixels,
        "WEBP",
        **({"quality": quality} if quality else {"lossless": True}),
        exif=_exif(picture),
        xmp=picture.credits.xmp_packet(),
        icc_profile=picture.profile,
    )
    chunks = plain[_RIFF_HEADER:]
    if not chunks.startswith(b"VP8X"):  # Only a file that starts with this may hold other chunks.
        flags = 0x10 if picture.pixels.mode == "RGBA" else 0
        sides = b"".join((side - 1).to_bytes(3, "little") for side in picture.pixels.size)
        chunks = _chunk(b"VP8X", flags.to_bytes(4, "little") + sides) + chunks
    return _chunk(b"RIFF", b"WEBP" + chunks[:_VP8X] + _chunk(b"TSAL", note) + chunks[_VP8X:])


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)


def _exif(picture: Picture) -> bytes:
    exif, tags = Image.Exif(), ExifTags.Base
    exif.update(picture.credits.exif_tags())
    if picture.dpi:
        exif[tags.XResolution], exif[tags.YResolution] = picture.dpi
        exif[tags.ResolutionUnit] = 2  # inches
    return exif.tobytes() if exif else b""


def _saved(pixels: Image.Image, kind: str, **options: Any) -> bytes:
    pixels.info = {}  # Pillow would copy some of the source's, such as a JPEG's comment.
    pixels.save(file := BytesIO(), kind, **options)
    return file.getvalue()
