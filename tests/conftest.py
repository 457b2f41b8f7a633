import os
from pathlib import Path

import pytest
import torch
from PIL import Image

from torchsal.io.writers import PNG
from torchsal.ops.backend import use_backend

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers that each take every core spend half their time waiting for each other.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture
def several_threads(monkeypatch):
    """However quick a kernel is."""
    monkeypatch.setattr("torchsal.kernels.cpu.runtime._LEAST_JOB", 1e-9)
    monkeypatch.setattr("torchsal.kernels.cpu.runtime._seconds", {})
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def data_root():
    """The folder that holds the evaluation sets."""
    if not os.environ.get("TORCHSAL_DATA"):
        pytest.skip("needs the evaluation data: set TORCHSAL_DATA")
    return Path(os.environ["TORCHSAL_DATA"])


@pytest.fixture
def tiny_dino(monkeypatch):
    """A small DINOv2 with random weights in place of the real one, so that nothing is fetched."""
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, initializer_range=0.1
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = transformers.Dinov2Model(config).eval()
    monkeypatch.setattr("torchsal.detectors.dino._load", lambda model: network)
    return network


@pytest.fixture
def quick_figures(monkeypatch):
    """Reports get blank figures, since real ones take a second."""
    blank = {"png": PNG.encode(Image.new("RGB", (1, 1)), {}), "pdf": b"%PDF", "svg": b"<svg/>"}
    monkeypatch.setattr("torchsal.evaluation.report.figures.encode", lambda figure: blank)


@pytest.fixture(params=["auto", "torch"])
def backend(request):
    with use_backend(request.param):
        yield request.param


def pytest_collection_modifyitems(items):
    """One worker starts on tests that need no Numba cache, while the other fills it."""
    first = ("test_triton", "test_runs_in_onnxruntime", "test_traces_as_one_graph")
    items.sort(key=lambda item: not any(name in item.nodeid for name in first))
