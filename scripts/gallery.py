"""Draw every detector's maps of the bundled photographs, for docs/gallery.md.

python scripts/gallery.py

The two DINOv2 detectors need the `deep` extra.
"""

from importlib.resources import files
from pathlib import Path

from PIL import Image

import torchsal
from torchsal.detectors.pictures import to_picture
from torchsal.io import find_images, read_image

DESTINATION = Path(__file__).parents[1] / "docs" / "images" / "gallery.jpg"
DETECTORS_A_BAND = 7
WIDTH = 1280

if __name__ == "__main__":
    images = [read_image(path) for path in sorted(find_images(files("torchsal") / "assets"))]
    names, bands = torchsal.list_detectors(), []
    for start in range(0, len(names), DETECTORS_A_BAND):
        columns = {"photograph": images}
        for name in names[start : start + DETECTORS_A_BAND]:
            columns[name] = torchsal.create(name)(images)
        bands.append(to_picture(torchsal.draw.sheet(columns)))
    width, height = bands[0].size
    sheet = Image.new("RGB", (width, height * len(bands)), "white")
    for row, band in enumerate(bands):
        sheet.paste(band, (0, row * height))
    sheet.thumbnail((WIDTH, sheet.height))
    DESTINATION.parent.mkdir(exist_ok=True)
    sheet.save(DESTINATION, quality=75, optimize=True)
