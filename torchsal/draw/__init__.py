"""The pictures that the command writes, as uint8 tensors."""

from torchsal.draw.cutouts import cutout
from torchsal.draw.overlays import overlay
from torchsal.draw.sheets import sheet

__all__ = ["cutout", "overlay", "sheet"]
