import inspect

import pytest
import torch

import torchsal
from tests.pictures import photograph, photographs
from torchsal import functional
from torchsal.ops import color

COLOURS = [functional.rgb_to_lab, functional.rgb_to_ycbcr]
HAAR = functional.filter_bank("haar", 1)


@pytest.mark.parametrize("convert", COLOURS)
def test_colours_take_bytes_and_grey_as_detectors_do(convert):
    images = photographs(20, 30)[:3]
    torch.testing.assert_close(convert((255 * images).round().byte()), convert(images))
    torch.testing.assert_close(convert(images[:, :1]), convert(images[:, :1].repeat(1, 3, 1, 1)))


@pytest.mark.parametrize("convert", COLOURS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda image: torch.cat([image, image[:1]]), "channels first"),
        (lambda image: image.permute(1, 2, 0), "movedim"),
        (lambda image: image * 255, "divide by 255"),
        (lambda image: image.numpy(), "from_numpy"),
        (lambda image: image.long(), "int64"),
    ],
)
def test_colours_name_bad_input(convert, spoil, message):
    with pytest.raises((TypeError, ValueError), match=message):
        convert(spoil(photograph()))


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_the_colour_kernel_reads_only_three_channels(channels):
    with pytest.raises(ValueError, match="zip"):
        color.rgb_to_lab(torch.zeros(3, channels, 8, 8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *((lambda f=f: f(photograph(), backend="numba"), "backend") for f in COLOURS),
        (lambda: functional.multiscale_pca(photograph(), backend="numba"), "backend"),
        (lambda: functional.wavelet_bands(photograph(), HAAR, backend="numba"), "backend"),
        (lambda: functional.wavelet_bands(photograph(), HAAR, "details"), "bands"),
        (lambda: functional.wavelet_bands(photograph(), "haar"), "filter_bank"),
        (lambda: functional.wavelet_bands(torch.zeros(9), HAAR), "planes"),
        (lambda: functional.filter_bank("haar", 0), "levels"),
        (lambda: functional.sample_positions(0, 9, 3), "height"),
        (lambda: functional.stretch([[1.0]]), "maps"),
        (lambda: functional.blur(torch.zeros(1, 0, 4)), "maps"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_planes_of_bytes_are_taken_as_numbers():
    planes = (255 * photograph()).byte()
    torch.testing.assert_close(functional.stretch(planes), functional.stretch(planes.float()))
    bands = [list(functional.wavelet_bands(x, HAAR)) for x in (planes, planes.float())]
    torch.testing.assert_close(*bands)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (functional.multiscale_pca, torchsal.MultiscalePCA),
        (functional.non_redundancy, torchsal.NonRedundancy),
    ],
)
def test_a_function_has_its_modules_settings_and_hands_each_on(function, kind, monkeypatch):
    def defaults(source):
        parameters = inspect.signature(source).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    own = defaults(kind)
    assert defaults(function) | {"positions": None} == (
        own | defaults(torchsal.Detector) | {"positions": None}
    )
    given = {name: object() for name in own | defaults(torchsal.Detector)}
    bind, received = inspect.signature(kind).bind, {}
    monkeypatch.setattr(kind, "__call__", lambda *_: None)
    monkeypatch.setattr(
        kind, "__init__", lambda _, *a, **k: received.update(bind(*a, **k).arguments)
    )
    function(None, **given)
    assert received.pop("common") | received == given
