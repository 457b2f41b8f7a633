"""The look of every figure, and its files. Matplotlib is slow to import, so that is put off."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image

from torchsal.evaluation.report import text
from torchsal.io.original import Picture
from torchsal.io.writers import PNG

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "pdf", "svg")
DPI = 300

# These come with Matplotlib. The first matches a paper's Times, and the second has more scripts.
_FONTS = ("STIXGeneral", "DejaVu Sans")
_STYLE = {
    "font.family": [_FONTS[0], "serif"],
    # For the viewer of an SVG, who may lack the first. All are as wide.
    "font.serif": [_FONTS[0], "Times New Roman", "Times", "Liberation Serif", "Nimbus Roman"],
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1,  # Its search for room is slow.
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "text.hinting": "none",  # Text has one size in all formats.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "torchsal",
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_MARGIN = 0.04  # inches


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Settings of our own, whatever the user's are, which come back afterwards."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        yield


def encode(figure: Figure, formats: Sequence[str] = FORMATS) -> dict[str, bytes]:
    """By format, the figure cut to its content. The same figure always gives the same bytes."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    def saved(format: str) -> bytes:
        file = io.BytesIO()
        if format != "png":
            figure.savefig(file, format=format, dpi=DPI, bbox_inches=box, metadata=_UNDATED[format])
            return file.getvalue()
        figure.savefig(file, format="tiff", dpi=DPI, bbox_inches=box)
        # With the mark, a PNG is never taken for one of a dataset's files.
        return PNG.encode(Picture(Image.open(file).convert("RGB"), dpi=(DPI, DPI)), {})

    with styled():
        if figure.get_layout_engine():
            figure.draw_without_rendering()
        box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer()).padded(_MARGIN)
        return {format: saved(format) for format in formats}


def lettering(names: Sequence[str], width: int) -> dict[str, Any]:
    """The properties of a `Text` that shows users' names as they are, on lines of this width."""
    lines = [line for name in names for line in text.wrapped(name, width, _font_of)]
    families = dict.fromkeys([_FONTS[0], *filter(None, map(_font_of, "".join(lines))), "serif"])
    return {"text": "\n".join(lines), "parse_math": False, "fontfamily": list(families)}


@functools.cache
def _font_of(character: str) -> str | None:
    """The family of an installed font that has the character."""
    from matplotlib import font_manager, ft2font

    def preference(font: font_manager.FontEntry) -> tuple[bool, bool, bool, str]:
        is_truetype = font.fname.lower().endswith(".ttf")  # which a PDF embeds best
        return font.name != _FONTS[0], font.name != _FONTS[1], not is_truetype, font.name

    for font in sorted(font_manager.fontManager.ttflist, key=preference):
        # The last resort has a box for every character.
        if (font.weight, font.style) == (400, "normal") and not font.name.startswith("Last Resort"):
            with contextlib.suppress(OSError, RuntimeError):
                if ft2font.FT2Font(font.fname).get_char_index(ord(character)):
                    return font.name
    return None
