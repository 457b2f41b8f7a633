"""Milliseconds an image for every detector, metric and transform, by size and batch.

Prints CSV, as in matrix.csv. An empty cell would take too long or hold too many pixels.
"""

import csv
import math
import sys
from collections.abc import Callable
from functools import cache, partial

import torch
from measure import Call, machine, opencv_loop, parser, photographs, seconds
from torch import Tensor

import torchsal
from torchsal import functional, metrics, segment, transforms
from torchsal.detectors.registry import DETECTORS

SIZES = ("32x32", "224x224", "400x300", "681x511", "1920x1080", "6000x4000")
MOST_PIXELS = 2**28

Row = Callable[[Tensor], Call | None]


def forward(name: str) -> Row:
    return lambda images: partial(torchsal.create(name), images)


def both_ways(name: str) -> Row:
    def row(images: Tensor) -> Call:
        detector, floats = torchsal.create(name), (images / 255).requires_grad_()
        return lambda: torch.autograd.grad(detector(floats).square().sum(), floats)

    return row


def of_maps(function: Callable[..., object], *others: Callable[[Tensor, Tensor], Tensor]) -> Row:
    """Time a function of the images' maps, and of what `others` make from maps and images."""

    def row(images: Tensor) -> Call:
        maps = torchsal.MultiscalePCA()(images)
        return partial(function, maps, *(other(maps, images) for other in others))

    return row


def mask(maps: Tensor, images: Tensor) -> Tensor:
    return maps.flip(-1) > 0.5


def density(maps: Tensor, images: Tensor) -> Tensor:
    return maps.flip(-1)


def fixations(maps: Tensor, images: Tensor) -> Tensor:
    generator = torch.Generator(maps.device).manual_seed(0)
    drawn = torch.randint(
        maps[0].numel(), (len(maps), 100), generator=generator, device=maps.device
    )
    return (
        torch.zeros_like(maps, dtype=torch.bool).flatten(1).scatter(1, drawn, True).view(maps.shape)
    )


def mix(images: Tensor) -> Call:
    labels = torch.arange(len(images), device=images.device)
    return partial(transforms.SaliencyMix(num_classes=len(images)), images, labels)


TRUTHS = {
    mask: ("mae", "max_f", "mean_f", "adaptive_f", "weighted_f", "s_measure", "e_measure", "iou"),
    fixations: ("auc", "auc_pooled", "auc_judd", "auc_borji", "sauc", "nss", "ig"),
    density: ("cc", "sim", "kl"),
}
GROUPS: dict[str, dict[str, Row]] = {
    "detectors": {name: forward(name) for name in DETECTORS if "dino" not in name},
    "deep": {name: forward(name) for name in DETECTORS if "dino" in name},
    "peers": {
        "opencv-fine-grained": opencv_loop,
        "opencv-sr": partial(opencv_loop, kind="SpectralResidual"),
    },
    "backward": {
        f"{name}+backward": both_ways(name)
        for name, detector in DETECTORS.items()
        if "gradients" in detector.capabilities
    },
    "metrics": {
        name: of_maps(getattr(metrics, name), truth)
        for truth, names in TRUTHS.items()
        for name in names
    },
    "transforms": {
        "AppendSaliency": lambda images: partial(transforms.AppendSaliency(), images),
        "SaliencyCrop": lambda images: partial(transforms.SaliencyCrop(aspect=0.75), images),
        "SaliencyMix": mix,
        "find_objects": lambda images: partial(torchsal.find_objects, images),
        "Blur": of_maps(functional.blur),
        "CenterPrior": of_maps(functional.center_prior),
        "otsu": of_maps(segment.otsu),
        "twice_mean": of_maps(segment.twice_mean),
        "mean_shift": of_maps(segment.mean_shift, lambda maps, images: images),
    },
}
ROWS = {name: row for group in GROUPS.values() for name, row in group.items()}


def pixels(size: str) -> int:
    return math.prod(map(int, size.split("x")))


def main() -> None:
    options = parser(__doc__)
    usual = [group for group in GROUPS if group != "deep"]
    options.add_argument("rows", nargs="*", default=usual, help=f"names, or {', '.join(GROUPS)}")
    options.add_argument("--sizes", nargs="+", default=SIZES)
    options.add_argument("--batches", nargs="+", type=int, default=(1, 8, 256))
    options.add_argument("--noise", type=float, default=0, help="Gaussian sigma, such as 0.24")
    options.add_argument("--limit", type=float, default=2, help="seconds that a call may take")
    arguments = options.parse_args()

    @cache
    def load(batch: int, size: str) -> Tensor:
        return photographs(arguments.images, batch, size, arguments.noise).to(arguments.device)

    cells = [
        (size, batch)
        for size in arguments.sizes
        for batch in sorted(arguments.batches)
        if batch * pixels(size) <= MOST_PIXELS
    ]
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow([machine(arguments.device), *(f"{batch} of {size}" for size, batch in cells)])
    for name in (name for row in arguments.rows for name in GROUPS.get(row, [row])):
        entries, cost, timed = [], 0.0, cells[0][0]  # the latest seconds an image, and their size
        for size, batch in cells:
            # Only some rows grow with the pixels, so that guess gets ten times the room.
            guess = cost * batch * max(1, pixels(size) / pixels(timed) / 10)
            if call := guess <= arguments.limit and ROWS[name](load(batch, size)):
                cost, timed = seconds([call], 0.1)[0] / batch, size
            entries.append(f"{float(f'{1e3 * cost:.2g}'):g}" if call else "")
        table.writerow([name, *entries])
        sys.stdout.flush()


if __name__ == "__main__":
    main()
