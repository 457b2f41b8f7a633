import pytest

from tests.kernels.cases.planes import borders, clutter, things
from torchsal.ops import grounds


@pytest.mark.parametrize(
    ("test", "make_arguments", "passing"),
    [
        (grounds.has_plain_border, borders, [0, 1]),
        (grounds.is_cluttered, clutter, [1, 2]),
        (grounds.lie_apart, things, [0, 1]),
    ],
)
def test_a_backdrop_is_recognised_up_to_its_limits(test, make_arguments, passing, backend):
    assert test(*make_arguments()).nonzero()[:, 0].tolist() == passing
