"""What every detector does inside somebody else's model."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import torchsal
from tests.contract.test_tensors import assert_same
from tests.pictures import drawings, photographs, random
from torchsal import kernels
from torchsal.detectors.adapter import Adapter


def gradient(detector, images):
    images = images.clone().requires_grad_()
    maps = detector(images)
    (maps * random(*maps.shape).to(maps.device)).sum().backward()
    return images.grad


@pytest.mark.needs("gradients")
def test_gradients_are_finite_on_hard_images(detector, images):
    hard = [torch.zeros(3, 40, 48), torch.full((3, 40, 48), 0.5), drawings(40, 48)["disc"]]
    grad = gradient(detector, torch.cat([images[:1], torch.stack(hard).to(images.device)]))
    assert grad.isfinite().all()
    assert grad[0].any()


@pytest.mark.needs("gradients")
def test_gradcheck(detector, device):
    image = (0.1 + 0.8 * random(3, 12, 14, dtype=torch.float64)).to(device).requires_grad_()
    assert torch.autograd.gradcheck(detector, image, eps=1e-7, fast_mode=True, nondet_tol=1e-9)


@pytest.mark.needs("gradients")
def test_vmap_and_grad_give_each_images_map_and_gradient(detector, images):
    weights = random(2, 1, 40, 48).to(images.device)
    assert_same(torch.func.vmap(detector, 1)(images.movedim(0, 1)), detector(images))
    each = torch.func.vmap(torch.func.grad(lambda image, w: (detector(image) * w).sum()))
    expected = gradient(detector, images)
    assert_same(each(images, weights), expected, 1e-3 * expected.abs().max())


def test_torch_func_reaches_weights_around_and_inside_a_detector(images):
    torch.manual_seed(0)
    learner = Adapter(nn.Conv2d(3, 1, 3))
    for model in nn.Sequential(torchsal.create("msnr"), nn.Conv2d(1, 2, 3)), learner:
        weights = dict(model.to(images.device).named_parameters())

        def loss(weights, model=model):
            return torch.func.functional_call(model, weights, images).square().sum()

        expected = torch.autograd.grad(loss(weights), list(weights.values()))
        assert_same(
            tuple(torch.func.grad(loss)(weights).values()), expected, 1e-3 * expected[0].norm()
        )
    with pytest.raises(ValueError, match="divide by 255"):
        torch.func.vmap(torchsal.create("msnr"))(255 * images)


def test_second_derivatives_pass_through_kernels(images):
    def curvature(images):
        images = images.clone().requires_grad_()
        loss = torchsal.create("ft", max_size=30)(images).square().sum()
        (slope,) = torch.autograd.grad(loss, images, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), images)[0]

    expected = curvature(images.double())
    assert_same(curvature(images), expected, 1e-3 * expected.abs().max())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_low_precision_is_computed_in_float32(detector, images, dtype):
    images = images.to(dtype)
    expected = detector(images.float())
    with torch.autocast(images.device.type, dtype):
        maps = nn.Sequential(detector).to(dtype)(images)
    assert maps.dtype == torch.float32
    assert_same(maps, expected, 1e-5)


def test_deterministic_and_inference_modes(detector, images):
    expected = detector(images)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.inference_mode():
            assert_same(detector(images), expected)
        if "gradients" in detector.capabilities:
            assert torch.equal(gradient(detector, images), gradient(detector, images))
    finally:
        torch.use_deterministic_algorithms(False)


def test_copies_and_threads_give_the_same_maps(detector, images):
    expected = detector(images)
    parent = nn.Sequential(detector).train()
    assert not parent.state_dict()
    assert not list(parent.parameters())
    users = [parent, parent, copy.deepcopy(parent), pickle.loads(pickle.dumps(parent))]
    with ThreadPoolExecutor(2) as pool:
        for maps in pool.map(lambda user: user(images), users):
            assert_same(maps, expected)


class Mapped(torch.utils.data.Dataset):
    def __init__(self, detectors, image):
        self.detectors, self.image = detectors, image

    def __len__(self):
        return len(self.detectors)

    def __getitem__(self, index):
        return self.detectors[index](self.image)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_after_use_in_the_parent(start, several_threads):
    names = [name for name in torchsal.list_detectors() if not name.endswith("-dino")]
    dataset = Mapped([torchsal.create(name) for name in names], photographs(96, 128)[0])
    expected = [dataset[index] for index in range(len(dataset))]
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context=start, timeout=120)
    assert_same(list(loader), expected)


def test_the_torch_backend_reaches_every_op_and_ends_with_the_call(name, images, monkeypatch):
    monkeypatch.setattr(kernels, "load", load := mock.Mock(return_value=None))
    detector = torchsal.create(name, backend="torch", max_size=40)
    detector(images)
    if "gradients" in detector.capabilities:
        gradient(detector, images)
    assert not load.called
    torchsal.functional.rgb_to_lab(images)
    assert load.called
