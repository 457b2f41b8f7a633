import torch

from tests.pictures import random
from torchsal.ops.edges import Tone, apply_to_colors, fit_to_colors
from torchsal.ops.filters import Filter
from torchsal.ops.resample import resize


def test_a_small_map_of_two_colours_is_enlarged_to_the_images_own_edge(backend):
    y, x = torch.meshgrid(torch.arange(160), torch.arange(200), indexing="ij")
    mask = (3 * y + 2 * x > 401).float()[None, None]
    image = torch.lerp(random(1, 3, 1, 1), random(1, 3, 1, 1, seed=1), mask)
    small = [resize(planes, (20, 20)) for planes in (mask, image)]
    fit = fit_to_colors(*small, Filter.gaussian(5, 1.0), 1e-3)
    assert (resize(small[0], (160, 200)) - mask).abs().max() > 0.4
    assert (apply_to_colors(fit, image, Tone(0, 0.5, 1, 0.5)) - mask).abs().max() < 0.02
