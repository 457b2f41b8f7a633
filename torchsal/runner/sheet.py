"""A contact sheet: pictures in labelled columns."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageOps

_CELL = (240, 160)
_GAP = 4
_HEADER = 30


def contact_sheet(columns: Mapping[str, Sequence[Image.Image]]) -> Image.Image:
    """An RGB sheet with a column of pictures under each title."""
    step_x, step_y = _CELL[0] + _GAP, _CELL[1] + _GAP
    rows = max(map(len, columns.values()))
    sheet = Image.new(
        "RGB", (len(columns) * step_x - _GAP, _HEADER + rows * step_y - _GAP), "white"
    )
    draw = ImageDraw.Draw(sheet)
    for column, (title, pictures) in enumerate(columns.items()):
        left = column * step_x
        draw.text((left + _CELL[0] / 2, _HEADER / 2), title, "black", anchor="mm", font_size=18)
        for row, picture in enumerate(pictures):
            cell = ImageOps.pad(picture.convert("RGB"), _CELL, color="white")
            sheet.paste(cell, (left, _HEADER + row * step_y))
    return sheet
