"""Who made a picture and who owns it, in each of the four places where files say so.

Only these fields are read, and blocks are built anew from them. So nothing else of a source, such
as its location, a preview or its orientation, can reach what is made of it.
"""

import contextlib
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from PIL import ExifTags, Image, IptcImagePlugin

_SPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "cc": "http://creativecommons.org/ns#",
}
_RDF = f"{{{_SPACES['rdf']}}}"
_AUTHOR, _RIGHTS = "dc:creator", "dc:rights"
_IN_LANGUAGES = (_RIGHTS, "xmpRights:UsageTerms")

# The fields go by their names in XMP. These are their names elsewhere.
_EXIF = {_AUTHOR: ExifTags.Base.Artist, _RIGHTS: ExifTags.Base.Copyright}
_PNG = {_AUTHOR: "Author", _RIGHTS: "Copyright"}
_IPTC = {_AUTHOR: 80, "photoshop:Credit": 110, "photoshop:Source": 115, _RIGHTS: 116}
_XMP = (*_IPTC, "xmpRights:UsageTerms", "xmpRights:WebStatement", "xmpRights:Marked", "cc:license")

_LONGEST = 2000  # characters of a value, so that a block fits a JPEG segment

Fields = dict[str, list[str]]


class Credits(NamedTuple):
    """What each place said. In writing, each keeps its own words and gains what it lacked."""

    exif: Fields
    png: Fields
    iptc: Fields
    xmp: Fields

    @classmethod
    def of(cls, image: Image.Image) -> "Credits":
        """Those of a loaded file. A damaged block counts as empty, as it does in a viewer."""
        places: list[Fields] = []
        for read in _in_exif, _in_png, _in_iptc, _in_xmp:
            fields: Fields = {}
            places.append(fields)
            with contextlib.suppress(Exception):
                for name, value in read(image):
                    if text := _text(value):
                        fields.setdefault(name, []).append(text)
        return cls(*places)

    def exif_tags(self) -> dict[int, bytes]:
        fields = self._with(self.exif)
        return {tag: "; ".join(fields[n]).encode() for n, tag in _EXIF.items() if n in fields}

    def png_texts(self) -> dict[str, str]:
        fields = self._with(self.png)
        return {key: "; ".join(fields[name]) for name, key in _PNG.items() if name in fields}

    def photoshop_block(self) -> bytes:
        """IPTC, for a JPEG's APP13 segment. XMP has replaced it, so it is only ever passed on."""
        if not self.iptc:
            return b""
        records = [(1, 90, b"\x1b%G"), (2, 0, b"\0\4")]  # UTF-8, and the version
        records += [(2, _IPTC[n], text.encode()) for n in self.iptc for text in self.iptc[n]]
        content = b"".join(struct.pack(">3BH", 28, *key, len(x)) + x for *key, x in records)
        head = b"Photoshop 3.0\08BIM\4\4\0\0" + len(content).to_bytes(4)
        return head + content + bytes(len(content) % 2)

    def xmp_packet(self) -> bytes:
        if not (fields := self._with(self.xmp)):
            return b""
        used = sorted({"rdf", *(name.partition(":")[0] for name in fields)})
        spaces = " ".join(f'xmlns:{prefix}="{_SPACES[prefix]}"' for prefix in used)
        body = "".join(f"<{n}>{_xmp_value(n, texts)}</{n}>" for n, texts in fields.items())
        return (
            '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
            f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {spaces}>'
            f'<rdf:Description rdf:about="">{body}</rdf:Description></rdf:RDF></x:xmpmeta>'
            '<?xpacket end="w"?>'
        ).encode()

    def _with(self, own: Fields) -> Fields:
        return self.exif | self.png | self.iptc | self.xmp | own


def _in_exif(image: Image.Image) -> Iterator[tuple[str, str | bytes]]:
    exif = image.getexif()
    for name, tag in _EXIF.items():
        value = exif.get(tag, b"")
        yield name, value.encode("latin-1") if isinstance(value, str) else value
    if not _text(exif.get(ExifTags.Base.Artist, "")):  # Windows has a tag of its own.
        yield _AUTHOR, bytes(exif.get(ExifTags.Base.XPAuthor, b"")).decode("utf-16-le")


def _in_png(image: Image.Image) -> Iterator[tuple[str, str | bytes]]:
    names = {key.lower(): name for name, key in _PNG.items()} | {"artist": _AUTHOR}
    for key, text in getattr(image, "text", {}).items():
        if key.lower() in names:
            yield names[key.lower()], text


def _in_iptc(image: Image.Image) -> Iterator[tuple[str, str | bytes]]:
    records = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    for name, number in _IPTC.items():
        values = records.get((2, number)) or []
        for value in values if isinstance(values, list) else [values]:
            yield name, value


def _in_xmp(image: Image.Image) -> Iterator[tuple[str, str | bytes]]:
    if not (packet := image.info.get("xmp")):
        return
    root = ElementTree.fromstring(packet.strip(b"\0 \r\n\t"))
    # Deeper descriptions are those of other pictures, which were placed in this one.
    for description in (child for rdf in root.iter(f"{_RDF}RDF") for child in rdf):
        for name in _XMP:
            prefix, local = name.split(":")
            tag = f"{{{_SPACES[prefix]}}}{local}"
            yield name, description.get(tag, "")
            for element in description.findall(tag):
                for item in list(element.iter(f"{_RDF}li")) or [element]:
                    yield name, item.get(f"{_RDF}resource") or item.text or ""


def _xmp_value(name: str, texts: list[str]) -> str:
    items = list(map(escape, texts))
    if name == _AUTHOR:
        return f"<rdf:Seq>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:Seq>"
    if name in _IN_LANGUAGES:
        return f'<rdf:Alt><rdf:li xml:lang="x-default">{items[0]}</rdf:li></rdf:Alt>'
    return items[0]


def _text(value: str | bytes) -> str:
    """Without the control characters that XML forbids. Bytes are UTF-8, or else Windows'."""
    try:
        text = value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError as error:
        text = error.object.decode("cp1252", "replace")
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f]+", " ", text).strip()[:_LONGEST]
