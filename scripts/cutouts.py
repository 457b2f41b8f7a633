"""Draw cut-outs of the bundled photographs, for docs/cutouts.md. Needs the `deep` extra.

python scripts/cutouts.py
"""

from importlib.resources import files
from pathlib import Path

import torchsal
from torchsal.detectors.pictures import to_picture

DESTINATION = Path(__file__).parents[1] / "docs" / "images" / "cutouts.jpg"

if __name__ == "__main__":
    paths = [files("torchsal") / "assets" / f"{name}.jpg" for name in ("coffee", "astronaut")]
    images = [torchsal.io.read_image(path) for path in paths]
    maps = torchsal.create("object-dino")(images)
    cutouts = torchsal.draw.cutout(images, maps)
    columns = {"map": maps, "cut-out": cutouts}
    for name, level in ("on black", 0), ("on white", 1):
        columns[name] = [level + (rgba[:3] / 255 - level) * (rgba[3] / 255) for rgba in cutouts]
    to_picture(torchsal.draw.sheet(images, columns)).save(DESTINATION, quality=88, optimize=True)
