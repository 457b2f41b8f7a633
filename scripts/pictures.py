"""Draws the manual's pictures of the bundled photographs: those named, or all of them."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from torchsal import cli, find_crop

ROOT = Path(__file__).parents[1]
ASSETS = ROOT / "torchsal" / "assets"
PHOTOGRAPHS = sorted(ASSETS.glob("*.jpg"))
GAP = 4


def run(folder: Path, options: str) -> None:
    cli.main(["run", str(ASSETS), str(folder), *options.split()], standalone_mode=False)


def joined(rows: list[list[Image.Image]]) -> Image.Image:
    width = max(sum(cell.width + GAP for cell in row) for row in rows)
    height = max(cell.height for row in rows for cell in row) + GAP
    page = Image.new("RGB", (width - GAP, height * len(rows) - GAP), "white")
    for number, row in enumerate(rows):
        left = 0
        for cell in row:
            page.paste(cell, (left, number * height + (height - GAP - cell.height) // 2))
            left += cell.width + GAP
    return page


def thumbnails(scratch: Path) -> Image.Image:
    sizes = "160x160", "90x160", "320x100"
    for size in sizes:
        run(scratch / size, f"--write crop --size {size}")
    return joined(
        [
            [Image.open(path).resize((240, 160))]
            + [Image.open(scratch / size / f"{path.stem}.png") for size in sizes]
            for path in PHOTOGRAPHS
        ]
    )


def boxes(scratch: Path) -> Image.Image:
    from pycocotools.coco import COCO

    run(scratch, "--write json --aspect 9:16")
    run(scratch, "--write coco")
    coco, green, cells = COCO(scratch / "annotations.json"), (0, 255, 80), []
    for number, path in enumerate(PHOTOGRAPHS, 1):
        picture = Image.open(path)
        for annotation in coco.imgToAnns[number]:
            picture.paste(green, mask=Image.fromarray(np.uint8(80) * coco.annToMask(annotation)))
        record, pen = (
            json.loads((scratch / f"{path.stem}.json").read_text()),
            ImageDraw.Draw(picture),
        )
        pen.rectangle(record["crops"]["9:16"], outline="white", width=3)
        for found in record["objects"]:
            pen.rectangle(found["box"], outline=green, width=3)
        cells.append(picture.resize((405, 270)))
    return joined([cells[:2], cells[2:]])


def crops(scratch: Path) -> Image.Image:
    cells = [Image.open(path) for path in PHOTOGRAPHS]
    for picture in cells:
        windows = [find_crop(picture, aspect).tolist() for aspect in (1, 3, 9 / 16)]
        for box, color in zip(windows, ("yellow", "cyan", "white"), strict=True):
            ImageDraw.Draw(picture).rectangle(box, outline=color, width=3)
    cells = [picture.resize((405, 270)) for picture in cells]
    return joined([cells[:2], cells[2:]])


PICTURES = [
    crops,
    thumbnails,
    boxes,
]

if __name__ == "__main__":
    for draw in PICTURES:
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                draw(Path(folder)).save(ROOT / f"docs/images/{draw.__name__}.jpg", quality=88)
