import itertools
import random
from pathlib import Path

import pytest

from torchsal.evaluation import SavedMaps
from torchsal.io import output_names


def test_output_names():
    names = {
        "a/x.jpg": "a/x.jpg.png",
        "a/x.png": "a/x.png.png",
        "a/x.jpg.png": "a/x.jpg.png.png",
        "b/x.jpg": "b/x.png",
        "b/v1.2.JPG": "b/v1.2.png",
    }
    assert output_names(list(map(Path, names))) == list(map(Path, names.values()))


@pytest.mark.parametrize("seed", range(20))
def test_outputs_never_collide_and_are_found_again(tmp_path, seed):
    endings = (itertools.product([".jpg", ".png"], repeat=count) for count in (1, 2, 3))
    everything = [Path("x" + "".join(ending)) for ending in itertools.chain(*endings)]
    images = random.Random(seed).sample(everything, 2 + seed % 8)
    outputs = output_names(images)
    for output in outputs:
        (tmp_path / output).touch(exist_ok=False)
    for image, output in zip(images, outputs, strict=True):
        assert SavedMaps(tmp_path).find(image, image.name) == tmp_path / output
