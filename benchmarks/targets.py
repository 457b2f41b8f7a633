"""Times the detectors beside their peers, against each speed target for the CPU."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import literal
import torch
from measure import (
    Call,
    machine,
    onnx_session,
    opencv_loop,
    parser,
    peak_megabytes,
    photographs,
    release,
    seconds,
    u2netp,
    verdict,
)
from torch import Tensor

import torchsal

# Detector, settings, size, its transcription, and the least speed-up over that and over OpenCV.
ROWS = [
    ("mspca", {}, "400x300", literal.multiscale_pca, 10, 2),
    ("mspca", {}, "681x511", None, None, 2),
    ("mspca", {"num_components": 11}, "681x511", literal.multiscale_pca, 100, 2),
    ("msnr", {}, "400x300", literal.non_redundancy, 200, 1),
    ("msnr", {}, "681x511", None, None, 1),
    ("object", {}, "400x300", None, None, 2),
    ("object", {}, "681x511", None, None, 2),
    ("gaze", {}, "400x300", None, None, 2),
]
MAIN = ("object", "gaze", "mspca", "msnr")
PAPERS = ("mspca", "msnr")

Load = Callable[..., Tensor]


def check(what: str, value: float, least: float = -math.inf, most: float = math.inf) -> None:
    target = f"at least {least:g}" if most == math.inf else f"at most {most:g}"
    print(f"  {what:46}{value:9.2f}   {target}: {verdict(least <= value <= most)}")


def one_by_one(function: Callable[[Tensor], object], images: Tensor) -> Call:
    return lambda: [function(image) for image in images.split(1)]


def throughput(load: Load) -> None:
    for name, settings, size, transcription, over_literal, over_opencv in ROWS:
        detector, images = torchsal.create(name, **settings), load(8, size)
        calls = {"batch": partial(detector, images), "single": one_by_one(detector, images)}
        if peer := opencv_loop(images):
            calls["opencv"] = peer
        if transcription:
            calls["literal"] = partial(transcription, images[:1], **settings)
        cost = dict(zip(calls, seconds(list(calls.values())), strict=True))
        memory = peak_megabytes(calls["batch"], images.device)
        label = f"{name} {settings}" if settings else name
        print(f"{label} 8 of {size}: {cost['batch'] * 125:.2f} ms an image, {memory:.0f} MB")
        check("a single image over a batched one", cost["single"] / cost["batch"], most=1.5)
        if peer:
            what = f"times as fast as OpenCV ({cost['opencv'] * 125:.1f} ms)"
            check(what, cost["opencv"] / cost["batch"], over_opencv)
        if transcription:
            memory = peak_megabytes(calls["literal"], images.device)
            what = f"times as fast as literal ({cost['literal'] * 1e3:.0f} ms, {memory:.0f} MB)"
            check(what, 8 * cost["literal"] / cost["batch"], over_literal)


def against_release(load: Load) -> None:
    released = release()
    for count, size, names in (8, "400x300", PAPERS), (1, "4000x3000", MAIN[1:]):
        images = load(count, size)
        print(f"{count} of {size}, times as fast as {released.__version__}")
        for name in names:
            ours, theirs = seconds([partial(x.create(name), images) for x in (torchsal, released)])
            check(f"{name} ({ours * 1e3 / count:.2f} ms an image)", theirs / ours, 1.5)


def against_opencv(load: Load) -> None:
    rows = {
        "256 of 32x32": (load(256, "32x32"), MAIN, "FineGrained", 1),
        "64 of 224x224": (load(64, "224x224"), MAIN, "FineGrained", 2),
        "8 of 400x300 under noise 0.24": (load(8, "400x300", 0.24), ["msnr"], "FineGrained", 1.5),
        "8 of 400x300": (load(8, "400x300"), ["sr"], "SpectralResidual", 1),
    }
    for title, (images, names, kind, least) in rows.items():
        if not (peer := opencv_loop(images, kind)):
            print("OpenCV's saliency needs the peers extra")
            return
        *costs, theirs = seconds([*(partial(torchsal.create(x), images) for x in names), peer], 0.6)
        print(f"{title}, times as fast as OpenCV's {kind} ({theirs * 1e3 / len(images):.3g} ms)")
        for name, cost in zip(names, costs, strict=True):
            check(f"{name} ({cost * 1e3 / len(images):.3g} ms an image)", theirs / cost, least)


def in_onnxruntime(load: Load) -> None:
    for size in "224x224", "400x300":
        images = load(8, size) / 255
        print(f"8 of {size} in onnxruntime, over our own time")
        for name in MAIN:
            detector = torchsal.create(name).eval()
            program = torch.onnx.export(
                detector, (images[:2],), dynamic_shapes=[{0: "batch"}], verbose=False
            )
            session = onnx_session(program.model_proto.SerializeToString())
            run = partial(session.run, None, {"images": images.cpu().numpy()})
            theirs, ours = seconds([run, partial(detector, images)])
            error = (torch.from_numpy(run()[0]) - detector(images.double()).cpu()).abs().max()
            check(f"{name} ({theirs * 125:.1f} ms, off by {error:.0e})", theirs / ours, most=10)


def against_u2netp(load: Load, model: Path) -> None:
    images = load(8, "400x300")
    detectors = torchsal.create("object-dino"), u2netp(model)
    ours, theirs = seconds([one_by_one(detector, images) for detector in detectors], 3)
    print(f"object-dino, one at a time of 400x300: {ours * 125:.0f} ms an image")
    check(f"times as fast as U2-Netp ({theirs * 125:.0f} ms)", theirs / ours, 1)


def backward(load: Load) -> None:
    images = load(8, "224x224") / 255
    weights = torch.randn(8, 1, 224, 224, generator=torch.Generator().manual_seed(0)).to(images)

    def gradient(detector: torchsal.Detector, images: Tensor) -> Tensor:
        images = images.detach().requires_grad_()
        return torch.autograd.grad(detector(images), images, weights)[0].flatten(1)

    for name in MAIN:
        detector = torchsal.create(name)
        both_ways = partial(gradient, detector, images)
        both, forward = seconds([both_ways, partial(detector, images)])
        memory = peak_megabytes(both_ways, images.device)
        print(
            f"{name} 8 of 224x224, forward and backward: {both * 125:.1f} ms each, {memory:.0f} MB"
        )
        most = 8 if name == "msnr" else 5
        check(f"over the forward ({forward * 125:.2f} ms)", both / forward, most=most)
        cosines = torch.cosine_similarity(both_ways(), gradient(detector, images.double()))
        check("the least cosine with float64's, in percent", 100 * cosines.min().item(), 99.9)


def scaling(load: Load) -> None:
    pairs = {
        "batch": (load(8, "400x300"), load(80, "400x300")),
        "pixels": (load(1, "1897x1265"), load(1, "6000x4000")),
    }
    many = load(64, "681x511")
    for name in MAIN:
        detector = torchsal.create(name)
        print(f"{name} at scale")
        for what, batches in pairs.items():
            calls = [partial(detector, batch) for batch in batches]
            small, large = seconds(calls, 0.5)
            check(f"time for ten times the {what}", large / small, most=12)
            less, more = (peak_megabytes(call, many.device) for call in calls)
            check(f"memory for ten times the {what}", more / less, most=12)
        check("seconds for 6000x4000", large, most=3)
        working = peak_megabytes(partial(detector, many), many.device) - many[:, 0].numel() * 4e-6
        check("MB for 64 of 681x511, beyond the maps", working, most=1000)


def main() -> None:
    parts = {
        "throughput": throughput,
        "release": against_release,
        "opencv": against_opencv,
        "backward": backward,
        "onnx": in_onnxruntime,
        "scaling": scaling,
    }
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--u2netp", type=Path, help="rembg's u2netp.onnx, to time object-dino")
    arguments = options.parse_args()

    def load(count: int, size: str, noise: float = 0) -> Tensor:
        return photographs(arguments.images, count, size, noise).to(arguments.device)

    print(machine(arguments.device))
    for part in arguments.parts:
        parts[part](load)
    if arguments.u2netp:
        against_u2netp(load, arguments.u2netp)


if __name__ == "__main__":
    main()
