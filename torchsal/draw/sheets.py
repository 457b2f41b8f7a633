"""A contact sheet: pictures in labelled columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from torchsal.detectors.pictures import to_picture, to_tensor
from torchsal.draw.inputs import Images, Maps, as_bytes, checked_images, checked_maps

_WIDTH, _HEIGHT = 240, 160  # of a cell
_GAP = 4
_HEADER = 30
_CHECK = 8  # the side of the squares that show through what is clear


@torch.no_grad()
def sheet(
    images: Images | Mapping[str, Images], maps: Maps | Mapping[str, Images] | None = None
) -> Tensor:
    """A contact sheet, as `torchsal demo` writes it: a row for each image, in 240×160 cells.

    Args:
        images: The first column: `(..., C, H, W)` grey, RGB or RGBA, a PIL image, or a list of
            either. Or a dict of such columns, by their titles.
        maps: The second column, or a dict of further ones: maps, masks, overlays or cut-outs.

    Returns:
        `(3, H, W)` uint8, on the CPU. Chequers show through what is clear.

    Raises:
        TypeError: A column is not of such a kind.
        ValueError: The columns are empty, differ in length, or have another layout or range.

    Example:
        >>> images = torch.rand(2, 3, 120, 160)
        >>> maps = torchsal.ObjectSaliency()(images)
        >>> sheet(images, {"map": maps, "cut-out": torchsal.draw.cutout(images, maps)}).shape
        torch.Size([3, 354, 728])
    """
    columns = [
        (str(title), list(_cells(column)))
        for default, given in (("image", images), ("map", {} if maps is None else maps))
        for title, column in (given.items() if isinstance(given, Mapping) else [(default, given)])
    ]
    rows, *others = {len(cells) for _, cells in columns} or {0}
    if others or not rows:
        lengths = {title: len(cells) for title, cells in columns}
        raise ValueError(f"the columns need one length, of at least 1, got {lengths}")
    step_x, step_y = _WIDTH + _GAP, _HEIGHT + _GAP
    page = Image.new("RGB", (len(columns) * step_x - _GAP, _HEADER + rows * step_y - _GAP), "white")
    pen = ImageDraw.Draw(page)
    for column, (title, cells) in enumerate(columns):
        left = column * step_x
        pen.text((left + _WIDTH / 2, _HEADER / 2), title, "black", anchor="mm", font_size=18)
        for row, cell in enumerate(cells):
            across, down = (_WIDTH - cell.width) // 2, (_HEIGHT - cell.height) // 2
            page.paste(cell, (left + across, _HEADER + row * step_y + down))
    return to_tensor(page)


def _cells(column: Any) -> Iterator[Image.Image]:
    for item in column if isinstance(column, list | tuple) else [column]:
        if isinstance(item, Tensor) and item.ndim == 2:
            item = item[None]
        is_map = isinstance(item, Tensor) and item.shape[-3:-2] == (1,)
        batch = checked_maps(item) if is_map else checked_images(item, alpha=True)
        for planes in batch.reshape(-1, *batch.shape[-3:]):
            yield _cell(to_picture(as_bytes(planes).cpu()))


def _cell(picture: Image.Image) -> Image.Image:
    scale = min(_WIDTH / picture.width, _HEIGHT / picture.height)
    width, height = (max(1, round(side * scale)) for side in picture.size)
    picture = picture.resize((width, height))
    if picture.mode != "RGBA":
        return picture
    squares = (np.indices((height, width)) // _CHECK).sum(0) % 2
    behind = Image.fromarray(np.array([204, 153], np.uint8)[squares]).convert("RGBA")
    return Image.alpha_composite(behind, picture)
