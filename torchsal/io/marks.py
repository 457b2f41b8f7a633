"""The text chunk by which torchsal knows the PNG files that it wrote."""

from pathlib import Path

from PIL import Image

_KEY = "torchsal"


def is_output(path: Path) -> bool:
    """Whether torchsal wrote this file."""
    if path.suffix != ".png" or not path.is_file():
        return False
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return _KEY in image.info
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
