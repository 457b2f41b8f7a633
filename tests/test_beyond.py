"""The object and gaze detectors: their ops against references, their behaviour and `features=`."""

import itertools
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from scipy.special import softmax
from torch import nn
from torch.utils.data import Subset

import torchsal
from tests.pictures import noisy, photograph, photographs, random
from torchsal.detectors import dino, features, gaze
from torchsal.kernels.superpixels import CELL_STEP, COLOR_STEP, HOME_SHARE
from torchsal.ops import graph, superpixels

BOTH = [torchsal.ObjectSaliency, torchsal.GazeSaliency]
RED, GREEN, BLACK, WHITE = (0.8, 0.2, 0.2), (0.2, 0.6, 0.2), (0, 0, 0), (1, 1, 1)


def exact(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


def discs(height, width, *places):
    """A (1, H, W) mask of discs, each given as (y, x, radius) in shares of the height."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    inside = [torch.hypot(y / height - cy, x / height - cx) < radius for cy, cx, radius in places]
    return torch.stack(inside).any(0, keepdim=True)


def drawn(mask, figure, ground):
    colors = torch.tensor([figure, ground], dtype=torch.float32)[..., None, None]
    return torch.where(mask, *colors)


def overlap(maps, mask):
    found = maps.cpu() > 0.5
    return (found & mask).sum() / (found | mask).sum()


def test_superpixels_match_a_loop_over_the_pixels():
    grid, cell = 4, 3
    planes, values = 20 * exact(1, 5, grid * cell, grid * cell), exact(1, 1, grid, grid, seed=2)
    centers = torch.cat([exact(1, 2, grid, grid) - 0.5, 20 * exact(1, 3, grid, grid, seed=1)], 1)
    steps = np.array([CELL_STEP] * 2 + [COLOR_STEP] * 3)
    totals, painted = np.zeros((8, grid, grid)), np.zeros(planes.shape[-2:])
    for y, x in np.ndindex(painted.shape):
        home = (y // cell, x // cell)
        near = [at for at in np.ndindex(grid, grid) if np.abs(np.subtract(at, home)).max() <= 1]
        offsets = (np.array([y, x]) + 0.5) / cell - (np.array(near) + 0.5)
        seen = np.array([[*offset, *planes[0, :, y, x]] for offset in offsets])
        differences = seen[:, :5] - np.array([centers[0, :, *at].numpy() for at in near])
        shares = (1 - HOME_SHARE) * softmax(-np.square(differences / steps).sum(1))
        shares[near.index(home)] += HOME_SHARE
        for at, share, point in zip(near, shares, seen, strict=True):
            totals[:, *at] += share * np.array([1, *point])
            painted[y, x] += share * values[0, 0, *at]

    means, areas = superpixels.pool(planes, centers)
    np.testing.assert_allclose(means[0], totals[1:] / totals[0], atol=1e-12)
    np.testing.assert_allclose(areas[0, 0], totals[0] / cell**2)
    np.testing.assert_allclose(superpixels.paint(planes, centers, values)[0, 0], painted)


def test_diffusion_matrix_inverts_scipys_laplacian():
    grid, radius = 6, 2
    weights = exact(grid, grid, grid, grid)
    weights = weights + weights.permute(2, 3, 0, 1)
    links, leaks = torch.zeros(1, 5, 5, grid, grid).double(), exact(1, 1, grid, grid, seed=1)
    for y, x, v, u in itertools.product(range(grid), repeat=4):
        if max(abs(v - y), abs(u - x)) <= radius:
            links[0, radius + v - y, radius + u - x, y, x] = weights[y, x, v, u]
        else:
            weights[y, x, v, u] = 0
    system = laplacian(weights.reshape(grid**2, -1).numpy()) + np.diag(leaks.flatten())
    np.testing.assert_allclose(graph.diffusion_matrix(links, leaks)[0], np.linalg.inv(system))


def test_likeness_is_a_gaussian_of_scipys_distances():
    points = exact(1, 5, 30) - 0.5
    expected = np.exp(-cdist(points[0].T, points[0].T, "sqeuclidean"))
    np.testing.assert_allclose(graph.likeness(points)[0], expected)


def test_features_are_sampled_as_scipy_interpolates():
    grid, positions = exact(1, 1, 5, 7), exact(1, 2, 40, seed=1) - 0.5
    places = (positions[0].numpy() + 0.5) * [[5], [7]] - 0.5
    expected = ndimage.map_coordinates(grid[0, 0], places, order=1, mode="nearest")
    np.testing.assert_allclose(features.sample(grid, positions)[0, 0], expected)


def test_patch_surprise_is_scipys_mahalanobis_distance():
    planes = 100 * photograph("coffee", 48, 60).double()
    padded = np.pad(planes, ((0, 0), (2, 2), (2, 2)), "reflect")
    corners = itertools.product(range(0, 48, gaze.STRIDE), range(0, 60, gaze.STRIDE))
    patches = np.array([padded[:, y : y + 7, x : x + 7].ravel() for y, x in corners])
    covariance = np.cov(patches.T, bias=True)
    covariance += gaze.RIDGE * covariance.diagonal().mean() * np.eye(len(covariance))
    expected = cdist(patches, [patches.mean(0)], "mahalanobis", VI=np.linalg.inv(covariance))
    actual = gaze.patch_surprise(planes[None])[0, 0]
    np.testing.assert_allclose(actual, expected.reshape(16, 20), rtol=1e-4)


@pytest.mark.parametrize(("figure", "ground"), [(RED, GREEN), (GREEN, RED), (BLACK, WHITE)])
@pytest.mark.parametrize(
    "places",
    [[(0.5, 0.65, 0.25)], [(0.27, 0.27, 0.14)], [(0.33, 0.33, 0.15), (0.67, 1.0, 0.15)]],
    ids=["central", "in a corner", "two"],
)
def test_object_finds_whole_discs(places, figure, ground, device):
    mask = discs(150, 200, *places)
    image = drawn(mask, figure, ground).to(device)
    assert overlap(torchsal.ObjectSaliency()(image), mask) > 0.85


@pytest.mark.parametrize(("height", "least"), [(30, 0.8), (90, 0.9), (300, 0.95), (600, 0.97)])
def test_object_works_at_every_scale(height, least, device):
    mask = discs(height, height * 4 // 3, (0.45, 0.6, 0.25))
    assert overlap(torchsal.ObjectSaliency()(drawn(mask, RED, GREEN).to(device)), mask) > least


def test_object_sees_through_noise():
    mask = discs(300, 400, (0.45, 0.6, 0.25))
    assert overlap(torchsal.ObjectSaliency()(noisy(drawn(mask, RED, GREEN))), mask) > 0.9


def test_object_finds_a_texture_of_the_grounds_own_color():
    mask = discs(192, 192, (0.5, 0.45, 0.25))
    image = 0.5 + 0.4 * mask * (random(1, 192, 192) - 0.5)
    assert overlap(torchsal.ObjectSaliency()(image), mask) > 0.75


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("degrade", [torch.clone, noisy])
def test_full_size_photographs_are_close_to_float64(kind, degrade, device):
    images = degrade(photographs(240, 320)[:2]).to(device)
    errors = (kind()(images) - kind()(images.double())).abs()
    assert errors.max() <= 0.002


def test_object_map_of_a_mirrored_image_is_the_mirrored_map():
    image, detector = photograph("astronaut", 200, 240), torchsal.ObjectSaliency()
    for dim in -1, -2:
        torch.testing.assert_close(
            detector(image.flip(dim)).flip(dim), detector(image), atol=2e-3, rtol=0
        )


@pytest.mark.parametrize("odd", ["color", "orientation"])
def test_gaze_peaks_on_the_odd_one_out(odd, device):
    image = torch.full((3, 192, 192), 0.5)
    for y, x in itertools.product(range(12, 192, 24), repeat=2):
        if (y, x) != (60, 132):
            image[:, y - 8 : y + 8, x - 2 : x + 2] = 0.1
    if odd == "color":
        image[0, 52:68, 130:134] = 0.9
    else:
        image[:, 58:62, 124:140] = 0.1
    peak = torchsal.GazeSaliency(center_prior=False)(image.to(device)).argmax().item()
    assert np.abs(np.subtract(divmod(peak, 192), (60, 132))).max() < 12


def test_center_prior_is_a_gaussian_factor():
    image = photograph("coffee", 96, 96)
    plain, central = (torchsal.GazeSaliency(on, normalize=False)(image) for on in (False, True))
    profile = np.exp(-0.5 * ((np.arange(96) - 47.5) / 96 / gaze.CENTER_SIGMA) ** 2)
    np.testing.assert_allclose((central / plain)[0], np.outer(profile, profile), rtol=1e-4)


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


def test_dino_gives_the_tokens_and_attention_of_transformers(tiny_dino):
    images = photographs(56, 84)[:2]
    grid, attention = dino.Dino("any", tokens=24)(images)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    tiny_dino.set_attn_implementation("eager")
    output = tiny_dino((images - mean) / std, output_attentions=True)
    assert grid.shape == (2, 32, 4, 6)
    torch.testing.assert_close(
        grid.flatten(2).mT, output.last_hidden_state[:, 1:], atol=1e-4, rtol=0
    )
    torch.testing.assert_close(attention.flatten(1), output.attentions[-1][:, :, 0, 1:].mean(1))


@pytest.mark.parametrize("name", ["object-dino", "gaze-dino"])
def test_without_the_extra_the_error_says_what_to_install(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"pip install 'torchsal\[deep\]'"):
        torchsal.create(name, model="not/loaded")


def test_a_folder_loads_only_if_it_holds_dinov2(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    for kind in "dinov2", "vit":
        config = transformers.AutoConfig.for_model(kind, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path / kind)
    assert torchsal.create("gaze-dino", model=str(tmp_path / "dinov2"))(random(3, 8, 8)).max() == 1
    with pytest.raises(ValueError, match="must be a DINOv2 checkpoint"):
        torchsal.create("gaze-dino", model=str(tmp_path / "vit"))


@pytest.mark.parametrize(
    ("name", "dataset", "metric", "margin"),
    [("object", "ecssd", "max_f", 0.2), ("gaze", "toronto", "auc", 0.03)],
)
def test_beats_the_center_on_real_scenes(name, dataset, metric, margin, data_root):
    some = Subset(torchsal.datasets.create(dataset, data_root / dataset), range(0, 24, 2))
    methods = {label: torchsal.create(label) for label in (name, "center")}
    scores = torchsal.evaluate(methods, some, segment=False)
    assert scores[name][metric] > scores["center"][metric] + margin
