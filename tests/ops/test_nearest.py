import torch

from tests.pictures import random
from torchsal.ops.nearest import nearest_sum


def test_candidates_that_tie_for_the_last_place_share_its_gradient(device):
    query = torch.zeros(1, 1, 1, device=device, requires_grad=True)
    candidates = torch.tensor([[[1.0], [2], [2], [5]]], device=device, requires_grad=True)
    places = torch.zeros(4, 2, device=device)
    nearest_sum(query, candidates, places[:1], places, 2, 1).backward()
    assert query.grad.item() == -2
    assert candidates.grad.flatten().tolist() == [1, 0.5, 0.5, 0]


def test_sums_do_not_depend_on_the_threads(several_threads):
    features, places = random(2, 300, 4), random(300, 2)
    shared = nearest_sum(features, features, places, places, 50, 1)
    torch.set_num_threads(1)
    assert torch.equal(nearest_sum(features, features, places, places, 50, 1), shared)
