"""What `torchsal run` is asked to write, and where. A request that makes no sense is refused."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import UsageError

if TYPE_CHECKING:
    from torch import nn

    from torchsal.io.writers import Writer
    from torchsal.runner.render import Renderer

#: The formats that can hold each kind of output, the default first.
FORMATS = {
    "map": ("png", "jpeg", "webp", "npy"),
    "overlay": ("png", "jpeg", "webp"),
    "mask": ("png", "webp"),
    "cutout": ("png", "webp"),
    "crop": ("png", "jpeg", "webp"),
    "json": ("json",),
    "coco": ("json",),
}
DEFAULT_QUALITY = 85

_SUFFIXES = {f".{name}": name for names in FORMATS.values() for name in names} | {".jpg": "jpeg"}
# As OUT, these are surely meant as a file's.
_UNWRITTEN = (".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".npz", ".tif", ".tiff")
_LONGEST_SIDE = {"jpeg": 65500, "webp": 16383}
_MOST_PIXELS = 178_956_970  # that Pillow will open


def parse_aspect(text: str) -> tuple[str, float]:
    """`W:H` or a number: as it was typed, and as width / height."""
    width, _, height = text.partition(":")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if 0 < (aspect := float(width) / float(height or 1)) < math.inf and float(width) > 0:
            return text, aspect
    raise ValueError(f"expected a ratio such as 16:9 or 1.5, got {text!r}")


def parse_size(text: str) -> tuple[int, int]:
    """`WxH` as the width and the height."""
    sides = re.fullmatch("([0-9]+)[xX×]([0-9]+)", text)
    if not sides or not (pixels := int(sides[1]) * int(sides[2])):
        raise ValueError(f"expected a width and a height in pixels, such as 320x180, got {text!r}")
    if pixels > _MOST_PIXELS:
        raise ValueError(f"{text} is more than the limit of {_MOST_PIXELS:,} pixels")
    return int(sides[1]), int(sides[2])


def parse_out(source: Path, out: str, kind: str | None) -> tuple[Path, str | None]:
    """The folder that OUT stands for, and the name of a file in it if OUT is one."""
    path = Path(out)
    suffix = path.suffix.lower()
    if path.is_dir() or out.endswith(("/", os.sep)) or suffix not in (*_SUFFIXES, *_UNWRITTEN):
        if path.exists() and not path.is_dir():
            raise UsageError(f"OUT is neither a folder nor named as an output is: {out}")
        return path, None
    if suffix in _UNWRITTEN:
        raise UsageError(f"cannot write {suffix} files; choose from {', '.join(_SUFFIXES)}")
    if source.is_dir() and kind != "coco":
        raise UsageError(f"IN is a folder, so OUT must be one too; for that, write {out}{os.sep}")
    if path.exists() and path.samefile(source):
        raise UsageError("OUT is the image itself, which is never replaced")
    return path.parent, path.name


@dataclasses.dataclass
class Product:
    """The options that describe each output, and the name of the file that OUT is, if any."""

    kind: str
    format: str
    name: str | None
    quality: int | None
    segment: str | None
    aspects: dict[str, float]
    size: tuple[int, int] | None

    @classmethod
    def of(cls, kind: str | None, format: str | None, name: str | None, **more: Any) -> Product:
        """With the kind and the format that the other options imply."""
        named = name and _SUFFIXES[Path(name).suffix.lower()]
        format = "jpeg" if format == "jpg" else format
        if named and format and named != format:
            raise UsageError(f"--format {format} contradicts the name {name}")
        kind = kind or ("json" if named == "json" else "map")
        if kind == "coco":
            name = name or "annotations.json"
        return cls(kind, format or named or FORMATS[kind][0], name, **more)

    def __post_init__(self) -> None:
        kind, format = self.kind, self.format
        if format not in FORMATS[kind]:
            raise UsageError(f"--write {kind} needs {' or '.join(FORMATS[kind])}, not {format}")
        if self.quality and (format not in ("jpeg", "webp") or kind == "mask"):
            raise UsageError("--quality needs --format jpeg or webp, and a mask is never lossy")
        if self.segment and kind != "mask":
            raise UsageError("--segment needs --write mask")
        if self.aspects and kind not in ("crop", "json"):
            raise UsageError("--aspect needs --write crop or --write json")
        if kind == "crop" and len(set(self.aspects.values())) > 1:
            raise UsageError("--aspect was given more than once, which only --write json takes")
        if self.size and kind != "crop":
            raise UsageError("--size needs --write crop; --output-size shrinks other outputs")
        if self.size and self.aspects:
            raise UsageError("--size sets the aspect too: leave out --aspect")
        if self.size and max(self.size) > _LONGEST_SIDE.get(format, math.inf):
            raise UsageError(f"a {format} file has at most {_LONGEST_SIDE[format]} pixels a side")

    def renderer(self, detector: nn.Module, composes: bool) -> Renderer:
        """For the maps of this detector. With `composes`, they do not place the crops."""
        from torchsal.runner import records, render
        from torchsal.segment.objects import rule_for

        aspects = self.aspects or {"1:1": 1.0}
        renderers: dict[str, Renderer] = {
            "map": render.FloatMap() if self.format == "npy" else render.GreyMap(),
            "overlay": render.Overlay(),
            "mask": render.Mask(self.segment or "otsu"),
            "cutout": render.Cutout(),
            "crop": render.Crop(next(iter(aspects.values()))),
            "json": records.Boxes(rule_for(detector), aspects, composes),
            "coco": records.Annotations(rule_for(detector)),
        }
        return render.Thumbnail(*self.size) if self.size else renderers[self.kind]

    def writer(self) -> Writer[Any]:
        from torchsal.io import writers

        quality = self.quality or DEFAULT_QUALITY
        formats: dict[str, Writer[Any]] = {
            "png": writers.PNG,
            "jpeg": writers.Jpeg(quality),
            "webp": writers.WebP(None if self.kind == "mask" else quality),
            "npy": writers.NPY,
            "json": writers.JSON,
        }
        return formats[self.format]
