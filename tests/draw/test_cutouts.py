from io import BytesIO

import numpy as np
import pytest
import torch
from scipy import ndimage

from tests.pictures import photograph
from torchsal.detectors.pictures import to_picture
from torchsal.draw import cutout
from torchsal.io import read_image

RED, GREEN, WHITE = (
    torch.tensor(color).view(3, 1, 1) for color in ([200.0, 40, 50], [30.0, 180, 60], [255.0] * 3)
)


def disc(side=200, beyond=0.0):
    """The (1, H, W) alpha of a disc, widened by `beyond` pixels."""
    y, x = np.ogrid[: side * 3 // 4, :side]
    distance = np.hypot(y - 0.4 * side, x - 0.45 * side)
    return torch.tensor(side / 4 + beyond - distance + 0.5).clamp(0, 1).float()[None]


def composite(alpha, ground=GREEN):
    return (alpha * RED + (1 - alpha) * ground).round().byte()


@pytest.mark.parametrize("ground", [GREEN, WHITE], ids=["green", "white"])
@pytest.mark.parametrize(("side", "overshoot"), [(200, 0), (200, 2), (200, -2), (1600, 5)])
def test_the_true_edge_and_colour_are_recovered(ground, side, overshoot):
    alpha = disc(side)
    rgba = cutout(composite(alpha, ground), disc(side, overshoot))
    assert (rgba[3:] / 255 - alpha).abs().max() < 0.2
    assert (rgba[3:][alpha == 1] == 255).all() and not rgba[:, alpha[0] == 0].any()
    assert (rgba[:3] - RED)[:, rgba[3] > 0].abs().max() <= 6


def test_a_jpegs_chroma_leaves_no_fringe():
    to_picture(composite(disc())).save(content := BytesIO(), "JPEG", quality=80)
    image = read_image(content)
    rgba = cutout(image, disc(beyond=1))
    rim = (disc() > disc(beyond=-2))[0] & (rgba[3] > 0)
    before, after = ((x[1].float() - x[0])[rim].mean() - (40 - 200) for x in (image, rgba))
    assert before > 40 and abs(after) < 10


def test_veil_haze_specks_and_pinholes_go_and_the_inside_is_untouched():
    image, alpha = (255 * photograph("coffee", 150, 200)).byte(), disc()
    saliency = 0.3 + 0.4 * alpha
    saliency[:, 5:8, 5:8], saliency[:, 80:83, 90:93] = 1, 0
    rgba, inside = cutout(image, saliency), disc(beyond=-7)[0] > 0
    assert (rgba[3, inside] == 255).all() and torch.equal(rgba[:3, inside], image[:, inside])
    assert not rgba[:, disc(beyond=7)[0] == 0].any()
    assert ndimage.label(rgba[3] > 0)[1] == 1


def test_thin_parts_and_real_holes_stay():
    alpha = disc() - disc(beyond=-40)
    image = composite(alpha)
    image[:, 79:81, 140:190], alpha[:, 79:81, 140:190] = 0, 1
    rgba = cutout(image, alpha)
    assert rgba[3, 79:81, 140:188].min() > 220 and rgba[:3, 79:81, 150:188].max() < 40
    assert rgba[3, 80, 90] == 0


@pytest.mark.parametrize("side", [200, 1000])
def test_what_is_cut_out_already_is_unchanged_whatever_it_hides(side):
    alpha = (disc(side) * 200).byte()
    alpha[:, 2, 2] = 90
    rgba = torch.cat([torch.randint(256, (3, *alpha.shape[1:]), dtype=torch.uint8), alpha])
    assert torch.equal(cutout(to_picture(rgba), alpha > 0), rgba * (alpha > 0))


def test_nothing_becomes_more_opaque():
    rgba = torch.cat([composite(disc()), torch.arange(200).byte().expand(1, 150, 200)])
    rgba[:, :20] = 0
    assert torch.equal(cutout(rgba, disc())[3], cutout(rgba[:3], disc())[3].minimum(rgba[3]))


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (3, 900), (33, 31)])
@pytest.mark.parametrize("channels", [3, 4])
def test_full_empty_and_random_maps_at_any_size(size, channels):
    image = torch.full((channels, *size), 255, dtype=torch.uint8)
    assert (cutout(image, torch.ones(size)) == 255).all()
    assert not cutout(image, torch.zeros(size)).any()
    assert not cutout(0 * image, torch.rand(size))[:3].any()
