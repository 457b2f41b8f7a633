"""The parts of the contract that the base class keeps for every detector."""

import subprocess
import sys

import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import torchsal
from tests.pictures import photograph, photographs, random


class Brightness(torchsal.Detector):
    """Shows what reaches `score`."""

    def __init__(self, **common):
        super().__init__(**common)
        self.shapes = []

    def score(self, images):
        self.shapes.append(tuple(images.shape))
        return images.mean(1, keepdim=True)


def with_value(value):
    image = photograph()
    image[0, 0, 0] = value
    return image


@pytest.mark.parametrize(
    ("images", "error", "advice"),
    [
        (lambda: photograph() * 255, ValueError, "divide by 255"),
        (lambda: photograph() * 255 * (random(120, 160) < 0.06), ValueError, "divide by 255"),
        (lambda: (random(1, 99, 99) < 0.001) * 200.0, ValueError, "divide by 255"),
        (lambda: (photograph() - 0.45) / 0.225, ValueError, "mean= and std="),
        (lambda: torch.stack([photograph()] * 19 + [photograph() * 255]), ValueError, "255"),
        (lambda: [photograph(), with_value(torch.nan)], ValueError, "not finite"),
        (lambda: with_value(-torch.inf), ValueError, "not finite"),
        (lambda: photograph().permute(1, 2, 0), ValueError, r"\(120, 160, 3\).*movedim"),
        (lambda: torch.zeros(4, 8, 8), ValueError, r"\(4, 8, 8\)"),
        (lambda: torch.zeros(8, 8), ValueError, r"\(8, 8\)"),
        (lambda: torch.zeros(3, 0, 8), ValueError, "at least one pixel"),
        (lambda: photograph().long(), TypeError, "torch.int64"),
        (lambda: photograph().numpy(), TypeError, "numpy.ndarray.*from_numpy"),
        (lambda: "photo.jpg", TypeError, "str.*read_image"),
        (lambda: Image.new("RGB", (0, 8)), ValueError, "at least one pixel"),
    ],
)
def test_bad_input_is_named(images, error, advice):
    with pytest.raises(error, match=advice):
        Brightness()(images())


def test_strays_are_clamped():
    detector, image = Brightness(normalize=False), with_value(40.0) * 1.2 - 0.1
    torch.testing.assert_close(detector(image), image.clamp(0, 1).mean(0, keepdim=True))


def test_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match=r"'pca'.*mspca"):
        torchsal.create("pca")


def test_long_images_are_shrunk_with_antialiasing():
    detector, image = Brightness(max_size=40, normalize=False), photograph()[None]
    small = F.interpolate(image, (30, 40), mode="bilinear", antialias=True).mean(1, keepdim=True)
    torch.testing.assert_close(detector(image), F.interpolate(small, (120, 160), mode="bilinear"))


def test_work_goes_in_bounded_chunks():
    detector, images = Brightness(), (photographs(300, 400) * 255).byte()
    maps = detector(images.repeat(128, 1, 1, 1))
    assert max(shape[0] for shape in detector.shapes) <= 8
    assert torch.equal(maps[-4:], detector(images))
    detector(torch.zeros(1, 4000, 6000, dtype=torch.uint8))
    assert detector.shapes[-1] == (1, 3, 512, 768)


def test_import_and_the_torch_path_stay_light():
    script = """
import sys, torchsal
assert "torch" not in sys.modules
import torch
torchsal.create("mspca", backend="torch")(torch.rand(3, 32, 32))
assert not torch.cuda.is_initialized()
print(*{"numba", "triton", "torchvision", "matplotlib", "torch._dynamo"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_compiled_subclass_learns_as_an_eager_one_does():
    class Weighted(torchsal.Detector):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.tensor([0.2, 0.5, 0.3]).view(3, 1, 1))

        def score(self, images):
            return (images * self.weights).sum(1, keepdim=True)

    detector, image = Weighted(), photograph()
    eager, compiled = (
        torch.autograd.grad(model(image).square().sum(), detector.weights)[0]
        for model in (detector, torch.compile(detector, fullgraph=True, backend="aot_eager"))
    )
    assert eager.any()
    torch.testing.assert_close(compiled, eager, rtol=1e-4, atol=0)  # sums in another order
