"""Times the detectors beside the literal transcriptions and OpenCV, against each speed target."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import literal
import torch
from measure import (
    Call,
    machine,
    opencv_loop,
    parser,
    peak_megabytes,
    photographs,
    seconds,
    u2netp,
    verdict,
)
from torch import Tensor

import torchsal

# Detector, settings, size, its transcription, and the least speed-up over that and over OpenCV.
CPU_ROWS = [
    ("mspca", {}, "400x300", literal.multiscale_pca, 10, 2),
    ("mspca", {}, "681x511", None, None, 2),
    ("mspca", {"num_components": 11}, "681x511", literal.multiscale_pca, 100, 2),
    ("msnr", {}, "400x300", literal.non_redundancy, 200, 1),
    ("msnr", {}, "681x511", None, None, 1),
    ("object", {}, "400x300", None, None, 2),
    ("object", {}, "681x511", None, None, 2),
]
GPU_ROWS = [("mspca", literal.multiscale_pca), ("msnr", literal.non_redundancy)]
PAPERS = ("mspca", "msnr")


def check(what: str, value: float, least: float = -math.inf, most: float = math.inf) -> None:
    target = f"at least {least:g}" if most == math.inf else f"at most {most:g}"
    print(f"  {what:46}{value:9.2f}   {target}: {verdict(least <= value <= most)}")


def one_by_one(function: Callable[[Tensor], object], images: Tensor) -> Call:
    return lambda: [function(image) for image in images.split(1)]


def cpu_throughput(load: Callable[..., Tensor]) -> None:
    for name, settings, size, transcription, over_literal, over_opencv in CPU_ROWS:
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


def gpu_throughput(load: Callable[..., Tensor]) -> None:
    images = load(256, "400x300")
    for name, transcription in GPU_ROWS:
        # The transcriptions hold every pair at once, so they get as many images as saturate them.
        calls = partial(torchsal.create(name), images), partial(transcription, images[:16])
        ours, theirs = seconds(calls)
        memory = [peak_megabytes(call, images.device) for call in calls]
        print(f"{name} 256 of 400x300: {ours * 1e3:.1f} ms, {memory[0]:.0f} MB")
        check("images a second", 256 / ours, 10_000)
        what = f"times as fast as literal ({16 / theirs:.0f}/s, {memory[1]:.0f} MB)"
        check(what, 16 * theirs / ours, 10)


def against_u2netp(load: Callable[..., Tensor], model: Path) -> None:
    images = load(8, "400x300")
    detectors = torchsal.create("object-dino"), u2netp(model)
    ours, theirs = seconds([one_by_one(detector, images) for detector in detectors], 3)
    print(f"object-dino, one at a time of 400x300: {ours * 125:.0f} ms an image")
    check(f"times as fast as U2-Netp ({theirs * 125:.0f} ms)", theirs / ours, 1)


def small_images(load: Callable[..., Tensor]) -> None:
    for count, size in (256, "32x32"), (64, "224x224"):
        images = load(count, size)
        calls = {name: partial(torchsal.create(name), images) for name in (*PAPERS, "object")}
        if peer := opencv_loop(images):
            calls["an OpenCV loop"] = peer
        costs = zip(calls, seconds(list(calls.values()), 0.5), strict=True)
        print(f"{count} of {size}:", ", ".join(f"{name} {1e3 * s:.1f} ms" for name, s in costs))


def backward(load: Callable[..., Tensor]) -> None:
    images = (load(8, "224x224") / 255).requires_grad_()
    for name in PAPERS:
        detector, plain = torchsal.create(name), torchsal.create(name, backend="torch")

        def both_ways(detector: torchsal.Detector = detector) -> None:
            torch.autograd.grad(detector(images).square().sum(), images)

        ours, forward = seconds([both_ways, partial(plain, images.detach())])
        print(f"{name} 8 of 224x224, forward and backward: {ours * 1e3:.0f} ms")
        check(f"over the plain forward ({forward * 1e3:.0f} ms)", ours / forward, most=5)
        check("MB", peak_megabytes(both_ways, images.device), most=1000)


def scaling(load: Callable[..., Tensor]) -> None:
    pairs = {
        "batch": (load(8, "400x300"), load(80, "400x300")),
        "pixels": (load(1, "1897x1265"), load(1, "6000x4000")),
    }
    many = load(64, "681x511")
    for name in *PAPERS, "object":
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
    parts = ("throughput", "small", "backward", "scaling")
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--u2netp", type=Path, help="rembg's u2netp.onnx, to time object-dino")
    arguments = options.parse_args()

    def load(count: int, size: str) -> Tensor:
        return photographs(arguments.images, count, size).to(arguments.device)

    print(machine(arguments.device))
    throughput = gpu_throughput if arguments.device.type == "cuda" else cpu_throughput
    functions = dict(zip(parts, (throughput, small_images, backward, scaling), strict=True))
    for part in arguments.parts:
        functions[part](load)
    if arguments.u2netp:
        against_u2netp(load, arguments.u2netp)


if __name__ == "__main__":
    main()
