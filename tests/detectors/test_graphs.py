import pytest
import torch

import torchsal
from tests.pictures import photograph, photographs, random
from torchsal import kernels

both = pytest.mark.parametrize("name", ["mspca", "msnr"])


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
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_each_photograph_has_the_gradient_of_float64(name, backend, device):
    images, weights = photographs(42, 56).to(device), random(4, 1, 42, 56).to(device) - 0.5

    def gradients(images):
        maps = torchsal.create(name, backend=backend)(images.requires_grad_())
        losses = maps.square().sum(), (maps * weights).sum()
        return torch.cat([torch.autograd.grad(x, images, retain_graph=True)[0] for x in losses])

    actual, expected = (gradients(x).flatten(1) for x in (images.clone(), images.double()))
    assert torch.cosine_similarity(actual.double(), expected).min() >= 0.999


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
        ("mspca", {"leading_components", "nearest_sum", "resolve_beyond", "nearest_gradients"}),
        ("msnr", {"rarity", "rarity_gradient"}),
    ],
)
def test_compiled_training_keeps_the_kernels(name, hot_ops, device, monkeypatch):
    chosen, select = set(), kernels.load

    def spy(kernel_name, device_type, definition):
        if kernel := select(kernel_name, device_type, definition):
            chosen.add(definition.__name__)
        return kernel

    def maps_and_gradient(model):
        images = photographs(40, 48)[:2].to(device).requires_grad_()
        maps = model(images)
        return maps, torch.autograd.grad((maps * random(*maps.shape).to(device)).sum(), images)[0]

    detector = torchsal.create(name).train()
    expected, expected_gradient = maps_and_gradient(detector)
    monkeypatch.setattr(kernels, "load", spy)
    torch.compiler.reset()
    # Inductor takes most of a minute on a small CPU.
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    maps, gradient = maps_and_gradient(torch.compile(detector, fullgraph=True, backend=backend))
    assert chosen == hot_ops
    torch.testing.assert_close(maps, expected, rtol=0, atol=5e-3)
    assert (gradient - expected_gradient).norm() < 0.05 * expected_gradient.norm()


@pytest.mark.parametrize("name", ["object", "gaze", "mspca", "msnr"])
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
