"""What every detector does in a compiled or exported graph, and on a lesser device."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

import torchsal
from tests.contract.test_tensors import assert_same
from tests.contract.test_training_loop import gradient
from tests.devices import NoFloat64
from tests.pictures import photographs
from torchsal.detectors.classic import DETECTORS as CLASSIC


@pytest.mark.needs("compile")
@pytest.mark.slow_for(*CLASSIC)
def test_traces_as_one_graph(name, images):
    detector = torchsal.create(name, backend="torch")
    torch.compiler.reset()
    assert_same(torch.compile(detector, fullgraph=True, backend="eager")(images), detector(images))


@pytest.mark.needs("compile")
def test_compiles_again_at_a_new_size(detector, images):
    torch.compiler.reset()
    compiled = torch.compile(detector, fullgraph=True, backend="eager")
    for batch in images, photographs(52, 44)[1:].to(images.device):
        assert_same(compiled(batch), detector(batch), 5e-3)


@pytest.mark.needs("export")
@pytest.mark.slow_for(*CLASSIC, "gaze")  # The test of ONNX exports that one.
def test_exports_without_torchsal_ops(detector, images):
    program = torch.export.export(detector, (torch.zeros_like(images),))
    assert not [node for node in program.graph.nodes if str(node.target).startswith("torchsal")]
    assert_same(program.module()(images), detector(images), 5e-3)


def test_a_strict_export_has_no_op_that_needs_this_process(images):
    program = torch.export.export(torchsal.create("ft"), (images,), strict=True)
    assert not [node for node in program.graph.nodes if str(node.target).startswith("torchsal")]


@pytest.mark.needs("export")
def test_cuda_path_mixes_no_devices_and_reads_no_values(name):
    detector = torchsal.create(name, check_range=False)
    with FakeTensorMode(allow_non_fake_inputs=True):
        maps = detector(torch.empty(2, 3, 40, 48, device="cuda"))
    assert (maps.device.type, maps.shape) == ("cuda", (2, 1, 40, 48))


@pytest.mark.needs("onnx")
@pytest.mark.slow_for(*CLASSIC, "object", "mspca")
def test_runs_in_onnxruntime_at_any_batch(detector):
    onnxruntime = pytest.importorskip("onnxruntime")
    images = photographs(60, 80)
    images[-1] = 0.5
    program = torch.onnx.export(
        detector.eval(),
        (torch.zeros(2, 3, 60, 80),),
        dynamic_shapes=[{0: "batch"}],
        optimize=False,
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for batch in images, images[:1]:
        (maps,) = session.run(None, {"images": batch.numpy()})
        errors = (torch.from_numpy(maps) - detector(batch.double())).abs()
        assert errors.mean((2, 3)).max() <= 0.002 and errors.max() <= 0.02


@pytest.mark.parametrize(("backend", "precision"), [("auto", "highest"), ("torch", "medium")])
def test_needs_no_float64(name, images, backend, precision):
    detector = torchsal.create(name, backend=backend, max_size=40)
    expected = detector(images.double())
    torch.set_float32_matmul_precision(precision)
    try:
        with NoFloat64():
            with pytest.raises(TypeError):
                images.double()
            maps = detector(images)
            torchsal.CenterPrior()(torchsal.Blur()(maps))
            if "gradients" in detector.capabilities:
                gradient(detector, images)
    finally:
        torch.set_float32_matmul_precision("highest")
    if name not in ("itti", "wt"):  # These two keep float64 where there is any, and need it.
        assert_same(maps, expected, 0.02)
