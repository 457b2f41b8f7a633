import pytest
import torch

from tests.pictures import random
from torchsal.ops import density, nearest, pca


def doubles(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


@pytest.mark.parametrize(
    ("op", "shapes", "rest"),
    [
        (pca.leading_components, [(2, 7, 4)], (3,)),
        (pca.leading_components, [(2, 4, 7)], (3,)),
        (nearest.nearest_sum, [(2, 3, 4), (2, 6, 4)], (doubles(3, 2), doubles(6, 2), 4, 1)),
        (nearest.nearest_sum, [(2, 3, 4), (2, 6, 4)], (doubles(3, 2), doubles(6, 2), 4, 2)),
        (density.rarity, [(1, 2, 3, 4)], (torch.tensor([[0, 3], [1, 1], [1, 1]]), 3, 1.5)),
    ],
)
def test_hot_ops_have_right_gradients_and_fakes(op, shapes, rest):
    inputs = [doubles(*shape, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]
    assert torch.autograd.gradcheck(lambda *tensors: op(*tensors, *rest).square(), inputs)
    torch.library.opcheck(getattr(torch.ops.torchsal, op.__name__), (*inputs, *rest, "auto"))
