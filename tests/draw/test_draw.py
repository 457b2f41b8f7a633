import numpy as np
import pytest
import torch
from matplotlib import colormaps
from PIL import Image

from tests.files import picture
from torchsal import draw
from torchsal.io import read_image

IMAGES = torch.stack([read_image(picture(name)) for name in ("coffee", "cat")])
MAPS = torch.zeros(2, 1, 48, 64)
MAPS[0, :, 10:30, 20:50], MAPS[1, :, 20:, :30] = 1, 0.8
BOTH = pytest.mark.parametrize("function", [draw.overlay, draw.cutout])


def test_an_overlay_blends_infernos_colours():
    heat = colormaps["inferno"](np.rint(255 * MAPS[1, 0].numpy()).astype(int))[..., :3] * 255
    expected = 0.75 * IMAGES[1].permute(1, 2, 0).numpy() + 0.25 * heat
    actual = draw.overlay(IMAGES[1], MAPS[1], opacity=0.25).permute(1, 2, 0).numpy()
    assert np.abs(actual - expected).max() <= 0.501


@BOTH
def test_every_arrangement_gives_the_same_pictures(function, device):
    images, maps = IMAGES.to(device, copy=True), MAPS.to(device, copy=True).requires_grad_()
    batch = function(images, maps)
    assert (batch.dtype, batch.device) == (torch.uint8, images.device)
    assert torch.equal(images.cpu(), IMAGES) and torch.equal(maps.cpu(), MAPS)
    assert torch.equal(function(images[1] / 255, MAPS[1, 0]), batch[1])
    assert torch.equal(function(images[None], (255 * maps[None]).byte()), batch[None])
    first, second = function([picture(), images[1]], [maps[0] > 0.5, maps[1]])
    assert torch.equal(first, batch[0].cpu()) and torch.equal(second, batch[1])
    assert function(images[:0], maps[:0]).shape == batch[:0].shape
    grey = images[:, :1]
    assert torch.equal(function(grey, maps), function(grey.repeat(1, 3, 1, 1), maps))


@BOTH
@pytest.mark.parametrize(
    ("images", "maps", "error", "message"),
    [
        (IMAGES, MAPS[0], ValueError, r"need maps of shape \(2, 1, 48, 64\)"),
        (IMAGES, MAPS[..., :32], ValueError, "need maps of shape"),
        (list(IMAGES), [MAPS[0]], ValueError, "2 images and 1 maps"),
        (IMAGES, MAPS * 255, ValueError, r"maps must lie in \[0, 1\]"),
        (IMAGES, MAPS * torch.nan, ValueError, "nan"),
        (IMAGES, MAPS.long(), TypeError, "int64"),
        (IMAGES, MAPS.numpy(), TypeError, "ndarray"),
        (IMAGES.float(), MAPS, ValueError, "divide by 255"),
        (IMAGES.movedim(1, -1), MAPS, ValueError, "channels seem to be last"),
    ],
)
def test_bad_input(function, images, maps, error, message):
    with pytest.raises(error, match=message):
        function(images, maps)


def test_a_sheet_has_a_row_for_each_image_and_a_column_for_each_title():
    red, clear = Image.new("RGB", (3, 2), "red"), Image.new("RGBA", (3, 2))
    masks = torch.tensor([False, True]).view(2, 1, 1, 1)
    page = draw.sheet([red, clear], {"mask": masks, "strip": torch.zeros(2, 3, 1, 999)})
    assert page.shape == (3, 354, 728)
    assert page[:, 100, 100].tolist() == [255, 0, 0]
    assert page[:, 200:300, :240].unique().tolist() == [153, 204]
    assert page[0, [100, 300], 360].tolist() == [0, 255]
    assert torch.equal(draw.sheet(IMAGES, MAPS), draw.sheet({"image": IMAGES, "map": list(MAPS)}))


@pytest.mark.parametrize("arguments", [([],), ({},), (IMAGES, MAPS[0])])
def test_a_sheet_refuses_uneven_or_empty_columns(arguments):
    with pytest.raises(ValueError, match="one length"):
        draw.sheet(*arguments)
