"""The two papers' detectors: their mathematics, their settings and their use as layers."""

import copy
import re

import numpy as np
import pytest
import torch

import torchsal
from tests import transcriptions
from tests.pictures import photograph, photographs, random
from torchsal import functional, kernels
from torchsal.detectors.mspca import fitted_patch_sizes

both = pytest.mark.parametrize("name", ["mspca", "msnr"])


def assert_matches(scores_of, image, expected, tolerance):
    """`scores_of` gives unstretched scores, in float64 and on the tuned path."""
    for dtype, share in (torch.float64, tolerance), (torch.float32, 5e-3):
        actual = scores_of(image.to(dtype))[0].cpu()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.ptp(expected))


def as_array(image):
    return image.double().permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_components": 11},
        {"whiten": False, "num_neighbors": 7},
        {"interpolation": "nearest", "patch_sizes": (14, 5)},
    ],
    ids=str,
)
def test_mspca_follows_the_paper(settings, device):
    image = photograph("astronaut", 127, 169)
    expected = transcriptions.mspca(as_array(image), **settings)
    detector = torchsal.MultiscalePCA(**settings, normalize=False)
    assert_matches(detector, image.to(device), expected, 1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bands": "all", "levels": 2},
        {"bands": "detail", "sigma": 20.0, "levels": 2},
        {"decimated": True},
        {"window": 5, "channel_weights": (2, 0, 1), "levels": 1},
        {"window": 9, "levels": 1},
    ],
    ids=str,
)
def test_msnr_follows_the_paper(settings, device):
    def positions_in(height, width):
        return functional.sample_positions(height, width, 300, 0, "cpu").numpy()

    image = photograph("coffee", 37, 50)
    expected = transcriptions.msnr(as_array(image), positions_in, **settings)
    detector = torchsal.NonRedundancy(**settings, normalize=False)
    assert_matches(detector, image.to(device), expected, 1e-3)


def test_msnr_takes_given_positions_or_every_pixel():
    image = photograph("coffee", 15, 20)
    every = np.argwhere(np.ones((15, 20)))
    for positions, keywords in (
        (every, {}),
        (every[5::41], {"positions": torch.tensor(every[5::41])}),
    ):
        expected = transcriptions.msnr(as_array(image), lambda *_, chosen=positions: chosen)
        maps = functional.non_redundancy(image, **keywords)
        np.testing.assert_allclose(maps[0], transcriptions.stretch(expected), atol=5e-3)
    with pytest.raises(ValueError, match="inside the image"):
        functional.non_redundancy(image, positions=torch.tensor([[15, 0]]))


def test_samples_cover_the_image_evenly_and_follow_the_seed():
    draws = [functional.sample_positions(300, 400, 300, seed, "cpu") for seed in range(20)]
    assert len({str(draw.tolist()) for draw in draws}) == 20
    for draw in draws:
        counts = np.histogram2d(*draw.T.numpy(), bins=5, range=[(0, 300), (0, 400)])[0]
        assert counts.sum() == 300
        assert np.abs(counts - 12).max() <= 3


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((300, 400), [30, 20, 10]),
        ((32, 32), [8, 5, 3]),
        ((768, 17), [4, 3, 2]),
        ((1, 1), [1, 1, 1]),
    ],
)
def test_patches_shrink_for_small_images(size, expected):
    assert fitted_patch_sizes((30, 20, 10), *size) == expected


@both
def test_peak_is_on_the_odd_one_out(name, device):
    pixel = torch.zeros(3, 160, 200)
    pixel[:, 47, 133] = 1
    y, x = torch.meshgrid(torch.arange(160), torch.arange(200), indexing="ij")
    tiles = torch.tensor([[0.3, 0.5, 0.3], [0.35, 0.55, 0.35]]).T[:, (y // 20 + x // 20) % 2]
    tiles[:, 100:120, 40:60] = torch.tensor([0.9, 0.1, 0.1])[:, None, None]
    for image, center in (pixel, (47, 133)), (tiles, (110, 50)):
        peak = divmod(int(torchsal.create(name)(image.to(device)).argmax()), 200)
        assert np.abs(np.subtract(peak, center)).max() <= 15


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("mspca", "patch_sizes", ()),
        ("mspca", "patch_sizes", (10, 0)),
        ("mspca", "num_components", 2.5),
        ("mspca", "num_neighbors", -1),
        ("mspca", "whiten", "no"),
        ("mspca", "interpolation", "cubic"),
        ("mspca", "max_size", 0),
        ("mspca", "std", (1, 0, 1)),
        ("mspca", "mean", (0.5, 0.5)),
        ("mspca", "backend", "triton"),
        ("msnr", "levels", 13),
        ("msnr", "num_samples", 0),
        ("msnr", "wavelet", "morl"),
        ("msnr", "window", 4),
        ("msnr", "sigma", float("nan")),
        ("msnr", "bands", "low"),
        ("msnr", "channel_weights", (0, 0, 0)),
        ("msnr", "seed", None),
    ],
)
def test_bad_settings_fail_in_the_constructor(name, key, value):
    with pytest.raises(ValueError, match=f"{key}.*{re.escape(repr(value))}"):
        torchsal.create(name, **{key: value})


@both
def test_gradient_descent_hides_a_region(name, device):
    image = photograph("rocket", 48, 64).to(device)
    image[:, 16:28, 24:36] = torch.tensor([0.9, 0.2, 0.1], device=device)[:, None, None]
    detector, optimizer = torchsal.create(name), torch.optim.Adam([image.requires_grad_()], 0.03)
    history = []
    for _ in range(25):
        optimizer.zero_grad()
        saliency = detector(image)[0, 16:28, 24:36].mean()
        saliency.backward()
        optimizer.step()
        image.detach().clamp_(0, 1)
        history.append(saliency.item())
    assert history[-1] < 0.6 * history[0]


@both
def test_autograd_keeps_no_pair_matrix(name):
    image, sizes = photograph("coffee", 300, 400).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.numel()), lambda _: None
    ):
        torchsal.create(name)(image)
    assert max(sizes) < 1.1 * image.numel()


@pytest.mark.parametrize(
    ("name", "hot_ops"),
    [
        ("mspca", {"leading_components", "nearest_sum", "nearest_indices"}),
        ("msnr", {"rarity", "rarity_gradients"}),
    ],
)
def test_compiled_training_keeps_the_kernels(name, hot_ops, device, monkeypatch):
    chosen, select = set(), kernels.select

    def spy(definition, device_type):
        if kernel := select(definition, device_type):
            chosen.add(definition.__name__)
        return kernel

    def maps_and_gradient(model):
        images = photographs(40, 48)[:2].to(device).requires_grad_()
        maps = model(images)
        return maps, torch.autograd.grad((maps * random(*maps.shape).to(device)).sum(), images)[0]

    detector = torchsal.create(name).train()
    expected, expected_gradient = maps_and_gradient(detector)
    monkeypatch.setattr(kernels, "select", spy)
    torch.compiler.reset()
    # Inductor takes most of a minute on a small CPU.
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    maps, gradient = maps_and_gradient(torch.compile(detector, fullgraph=True, backend=backend))
    assert chosen == hot_ops
    torch.testing.assert_close(maps, expected, rtol=0, atol=5e-3)
    assert (gradient - expected_gradient).norm() < 0.05 * expected_gradient.norm()


def test_compiled_copies_each_keep_their_own_settings():
    original, image = torchsal.MultiscalePCA(), photographs(40, 48)[0]
    changed = copy.deepcopy(original)
    changed.num_components = 2
    for detector in original, changed:
        compiled = torch.compile(detector, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(image), detector(image))
    assert not torch.allclose(original(image), changed(image), atol=0.01)


@pytest.mark.parametrize("name", ["mspca", "msnr"])
def test_a_cuda_graph_replays_on_new_images(name):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    detector, images = torchsal.create(name, check_range=False), photographs().cuda()
    expected, static = detector(images), torch.zeros_like(images)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        maps = detector(static)
    static.copy_(images)
    graph.replay()
    torch.testing.assert_close(maps, expected)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("name", ["mspca", "msnr"])
def test_a_jit_trace_holds_no_result_of_its_example(name):
    detector, (example, image) = torchsal.create(name), photographs(40, 48)[:2]
    traced = torch.jit.trace(detector, example, check_trace=False)
    torch.testing.assert_close(traced(image), detector(image), rtol=0, atol=5e-3)


def test_msnr_runs_in_onnx_runtime(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    detector, images = torchsal.NonRedundancy().eval(), photographs(40, 48)[:2]
    torch.onnx.export(detector, (torch.zeros_like(images),), tmp_path / "msnr.onnx", verbose=False)
    [maps] = runtime.InferenceSession(tmp_path / "msnr.onnx").run(None, {"images": images.numpy()})
    np.testing.assert_allclose(maps, detector(images), atol=5e-3)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_lone_image_has_its_scales_on_threads_and_the_same_map(mode, several_threads):
    detector, image = torchsal.MultiscalePCA(), photograph("chelsea", 150, 200).requires_grad_()
    with mode():
        alone, batched = detector(image), detector(image.expand(2, -1, -1, -1))[0]
    assert not alone.requires_grad
    torch.testing.assert_close(alone, batched, atol=1e-3, rtol=0)
