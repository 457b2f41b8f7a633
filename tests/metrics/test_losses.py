import pytest
import torch

from tests.devices import NoFloat64
from tests.pictures import random
from torchsal import metrics
from torchsal.ops.backend import use_backend
from torchsal.ops.maps import centered_gaussian

SIGNS = {"nss": -1, "cc": -1, "sim": -1, "kl": 1, "mae": 1}
DENSITY = torch.stack([centered_gaussian((9, 12), s, torch.ones(())) for s in (0.1, 0.2)])[:, None]
TRUTH = {"nss": (2.5 * DENSITY).floor(), "mae": DENSITY > 0.4}
each_loss = pytest.mark.parametrize("name", SIGNS)


def loss(name, maps):
    return SIGNS[name] * getattr(metrics, name)(maps, TRUTH.get(name, DENSITY).to(maps.device))


def gradient(name, maps):
    maps = maps.clone().requires_grad_()
    return torch.autograd.grad(loss(name, maps), maps)[0]


@pytest.mark.parametrize("name", ["nss", "cc", "sim", "kl"])
@pytest.mark.parametrize("offset", [0.1, -0.5])
def test_gradients_are_the_finite_differences(name, offset):
    maps = random(*DENSITY.shape, dtype=torch.float64) + offset
    torch.autograd.gradcheck(lambda x: loss(name, x), maps.requires_grad_(), fast_mode=True)


def test_the_gradient_of_mae_is_that_of_the_unrounded_error(device):
    maps = (3 * random(*DENSITY.shape, dtype=torch.float64) - 1).to(device).requires_grad_()
    stretched = torch.stack([(x - x.min()) / (x.max() - x.min()) for x in maps])
    errors = (stretched - TRUTH["mae"].to(maps)).abs()
    expected = torch.autograd.grad(errors.mean(), maps)[0]
    torch.testing.assert_close(gradient("mae", maps.detach()), expected)


@each_loss
def test_gradients_change_no_value_and_no_input(name):
    maps = (random(*DENSITY.shape, dtype=torch.float64) - 0.3).relu()
    tracked = maps.clone().requires_grad_()
    assert loss(name, tracked).item() == pytest.approx(loss(name, maps).item(), abs=1e-12)
    assert torch.equal(tracked, maps)


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", ["black", "grey", "half empty"])
def test_a_step_from_a_degenerate_map_lowers_the_loss(name, dtype, kind, device):
    maps = (2 * random(*DENSITY.shape) - 1).relu()
    maps = {"black": 0 * maps, "grey": 0 * maps + 0.5}.get(kind, maps).to(device, dtype)
    slope = gradient(name, maps).float()
    assert 0 < slope.abs().max() < 100
    assert loss(name, maps - 0.05 * slope / slope.abs().max()) < loss(name, maps)


@each_loss
def test_descent_nears_the_best_map(name):
    logits = random(*DENSITY.shape).requires_grad_()
    optimizer = torch.optim.Adam([logits], lr=0.2)
    first, best = loss(name, logits.sigmoid()), loss(name, TRUTH.get(name, DENSITY).float())
    for _ in range(50):
        optimizer.zero_grad()
        loss(name, logits.sigmoid()).backward()
        optimizer.step()
    assert loss(name, logits.sigmoid()) - best < 0.25 * (first - best)


def test_an_image_without_fixations_gets_no_gradient():
    maps = random(*DENSITY.shape).requires_grad_()
    fixations = TRUTH["nss"] * torch.tensor([1, 0]).view(2, 1, 1, 1)
    both, alone, neither = (
        torch.autograd.grad(metrics.nss(maps[part], fixations[part]), maps)[0]
        for part in (slice(2), slice(1), slice(1, 2))
    )
    assert alone.any() and torch.equal(both, alone) and not neither.any()


@each_loss
def test_a_device_without_float64(name):
    maps = (random(*DENSITY.shape) - 0.1).relu()
    with NoFloat64(), use_backend("torch"):
        value, slope = loss(name, maps), gradient(name, maps)
    torch.testing.assert_close(value, loss(name, maps).float())
    torch.testing.assert_close(slope, gradient(name, maps))


def test_accumulators_and_other_metrics_keep_no_graph():
    maps, density = random(*DENSITY.shape).requires_grad_(), DENSITY.clone().requires_grad_()
    objects, fixations = metrics.ObjectScores(), metrics.FixationScores()
    objects.update(maps, density)
    fixations.update(maps, TRUTH["nss"], density)
    others = [metrics.auc_judd(maps, TRUTH["nss"]), metrics.weighted_f(maps, density)]
    kept = [*objects.statistics().values(), *fixations.statistics().values(), *others]
    assert not any(values.requires_grad for values in kept)
