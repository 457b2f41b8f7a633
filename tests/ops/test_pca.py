import pytest
import torch

from tests.pictures import drawings, photograph, random
from torchsal.ops.backend import use_backend
from torchsal.ops.patches import centered_patches
from torchsal.ops.pca import principal_features

ROWS = {
    "tall": lambda: centered_patches(photograph("chelsea", 60, 70)[None], 3),
    "wide": lambda: centered_patches(photograph("coffee", 60, 70)[None], 11),
    "faint": lambda: centered_patches(0.9 + photograph("coffee", 60, 70)[None] / 250, 5),
    "noise": lambda: random(2, 90, 60) - 0.5,
    "rank-one": lambda: centered_patches(drawings(40, 50)["checkerboard"][None], 10),
    "zeros": lambda: torch.zeros(1, 8, 12),
}


@pytest.mark.parametrize("name", ROWS)
def test_repeated_squaring_finds_what_eigh_does(name):
    with use_backend("torch"):
        rows = ROWS[name]()
        actual, expected = (principal_features(x, 5, whiten=True) for x in (rows, rows.double()))
    torch.testing.assert_close(actual.abs(), expected.abs().float(), rtol=0, atol=1e-4)
