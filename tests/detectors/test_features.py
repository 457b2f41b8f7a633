import pickle

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

import torchsal
from tests.detectors.test_object import GREEN, RED, discs, drawn, overlap
from tests.pictures import photograph, photographs, random
from torchsal.detectors import features

BOTH = [torchsal.ObjectSaliency, torchsal.GazeSaliency]


def exact(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


def test_features_are_sampled_as_scipy_interpolates():
    grid, positions = exact(1, 1, 5, 7), exact(1, 2, 40, seed=1) - 0.5
    places = (positions[0].numpy() + 0.5) * [[5], [7]] - 0.5
    expected = ndimage.map_coordinates(grid[0, 0], places, order=1, mode="nearest")
    np.testing.assert_allclose(features.sample(grid, positions)[0, 0], expected)


class Oracle(nn.Module):
    """Features, or attention alone, that single out a mask whatever the image shows."""

    def __init__(self, mask, by_attention=False):
        super().__init__()
        self.mask, self.by_attention = nn.Buffer(mask[None].float()), by_attention

    def forward(self, images):
        grid = torch.cat([self.mask, 1 - self.mask], 1)
        return (torch.ones_like(grid), self.mask) if self.by_attention else grid


def test_features_decide_which_object_is_salient(device):
    left, right = (0.5, 0.35, 0.2), (0.5, 1.0, 0.2)
    image = drawn(discs(120, 160, left, right), RED, GREEN).to(device)
    for place in left, right:
        mask = discs(120, 160, place)
        assert overlap(torchsal.ObjectSaliency(features=Oracle(mask))(image), mask) > 0.85


@pytest.mark.parametrize("by_attention", [False, True])
def test_features_and_attention_draw_the_gaze(by_attention, device):
    mask = discs(24, 32, (0.3, 1.0, 0.12))
    detector = torchsal.GazeSaliency(False, features=Oracle(mask, by_attention))
    assert mask.flatten()[detector(random(3, 24, 32).to(device)).argmax().item()]


@pytest.mark.parametrize("kind", BOTH)
def test_features_are_a_frozen_copy_that_passes_gradients(kind, device):
    module = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.Dropout())
    detector, images = kind(features=module), photographs(40, 48)[:2].to(device)
    expected = detector(images)
    nn.init.zeros_(module[0].weight)
    parent = nn.Sequential(detector).train().half()
    maps = parent(images.requires_grad_())
    torch.testing.assert_close(maps, expected, atol=2e-3, rtol=0)
    assert not parent.state_dict()
    assert module.training
    assert module[0].weight.requires_grad
    maps.square().sum().backward()
    assert images.grad.isfinite().all()
    assert images.grad.any()
    assert module[0].weight.grad is None


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (700, 900)])
def test_feature_grids_of_any_size(kind, size):
    maps = kind(features=nn.Upsample(size))(photograph("coffee", 40, 48))
    assert (maps.min(), maps.max()) == (0, 1)


TIMM = {
    "any size": ("test_resnet", {}, (128, 160)),
    "one stage": ("test_efficientnet", {"out_indices": [3]}, (128, 160)),
    "a dict": ("test_resnet", {"feature_cfg": {"feature_cls": "dict"}}, (128, 160)),
    "a fixed size": ("test_vit", {}, (160, 160)),
    "a size of its own": ("test_vit", {"img_size": (48, 96)}, (48, 96)),
    "channels last": (
        "swin_tiny_patch4_window7_224",
        {"embed_dim": 24, "depths": (1, 1, 1, 1)},
        (224, 224),
    ),
}


@pytest.mark.parametrize("case", TIMM)
def test_timm_models_are_taken_as_they_come(case, device):
    name, options, size = TIMM[case]
    model = pytest.importorskip("timm").create_model(name, features_only=True, **options)
    inputs, images = [], photographs(64, 80)[:2].to(device)
    model.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    grid, attention = features.Backbone(model)(images)
    mean, std = (images.new_tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    assert inputs[0].shape[-2:] == size
    seen = inputs[0].mean((2, 3)) * std + mean
    torch.testing.assert_close(seen, images.mean((2, 3)), atol=0.01, rtol=0)
    channels, stride = model.feature_info.channels()[-2:], model.feature_info.reduction()[-2:][0]
    assert grid.shape == (2, sum(channels), size[0] // stride, size[1] // stride)
    assert attention.std() > 0


@pytest.mark.parametrize("kind", BOTH)
def test_a_timm_detector_pickles_and_passes_gradients(kind):
    detector = kind(
        features=pytest.importorskip("timm").create_model("test_resnet", features_only=True)
    )
    images = torch.stack([photograph("coffee", 40, 48), torch.zeros(3, 40, 48)]).requires_grad_()
    maps = detector(images)
    assert torch.equal(pickle.loads(pickle.dumps(detector))(images), maps)
    maps.square().sum().backward()
    assert images.grad.isfinite().all() and images.grad.any()


def test_the_last_of_a_list_of_grids_draws_the_gaze():
    mask = discs(24, 32, (0.3, 1.0, 0.12))
    stages = Returns([random(1, 2, 48, 64), torch.ones(1, 2, 24, 32), 1.0 + mask[None]])
    assert mask.flatten()[torchsal.GazeSaliency(False, stages)(random(3, 24, 32)).argmax()]


class Returns(nn.Module):
    def __init__(self, output):
        super().__init__()
        self.output = output

    def forward(self, images):
        return self.output


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (torch.ones(1, 10), r"a \(B, C, h, w\) grid for B = 1 images, got \(1, 10\)"),
        (torch.ones(2, 4, 3, 3), "for B = 1 images"),
        ([torch.ones(1, 9, 4)], r"grids for B = 1 images, got \(1, 9, 4\)"),
        ({"out": torch.ones(1, 4, 3, 3)}, "got dict"),
        ((torch.ones(1, 4, 3, 3), torch.ones(1, 1, 2, 2)), r"attention of shape \(1, 1, 2, 2\)"),
    ],
)
def test_wrong_features_are_named(output, message):
    with pytest.raises(ValueError, match=message):
        torchsal.GazeSaliency(features=Returns(output))(random(3, 8, 8))


def test_features_must_be_a_module():
    with pytest.raises(TypeError, match="features must be a torch"):
        torchsal.ObjectSaliency(features="resnet18")
