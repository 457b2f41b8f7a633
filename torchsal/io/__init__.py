"""Image files: decoding and finding them, and naming and marking those that torchsal writes."""

from torchsal.io.decode import ImageError, read_image
from torchsal.io.discover import IMAGE_SUFFIXES, find_images, is_litter
from torchsal.io.naming import output_names
from torchsal.io.store import is_output

__all__ = [
    "IMAGE_SUFFIXES",
    "ImageError",
    "find_images",
    "is_litter",
    "is_output",
    "output_names",
    "read_image",
]
