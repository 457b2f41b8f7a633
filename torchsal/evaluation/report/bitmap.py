"""A picture that fills a figure. `imshow` would take a second to resample it, through floats."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.transforms import Affine2D, Bbox
from PIL import Image


class Bitmap(Artist):
    """Vector formats get the picture's own pixels."""

    def __init__(self, picture: Image.Image) -> None:
        super().__init__()
        self.picture = picture.convert("RGBA").transpose(Image.Transpose.FLIP_TOP_BOTTOM)

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        return Bbox.unit().transformed(self.get_transform())

    def draw(self, renderer: RendererBase) -> None:
        left, bottom, width, height = self.get_window_extent().bounds
        context = renderer.new_gc()
        if renderer.option_scale_image():
            scale = Affine2D().scale(width, height)
            renderer.draw_image(context, left, bottom, np.array(self.picture), scale)
        else:
            pixels = np.array(self.picture.resize((round(width), round(height))))
            renderer.draw_image(context, round(left), round(bottom), pixels)
        context.restore()
