"""Times the metrics beside the usual toolkits, which get the same maps from memory.

objects     ASD, against PySODMetrics. Targets: 8× as fast, and equal to 1e-4
fixations   Toronto, against pysaliency. Targets: 6× as fast, and equal to 1e-3
mean-shift  ASD's images of 400×300. Target: 0.15 s each
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
import torch
from measure import machine, verdict
from toolkits import pysaliency_scores, pysodmetrics_scores
from torch import Tensor
from torch.nn import functional as F

import torchsal
from torchsal import datasets, metrics, segment

Item = tuple[Tensor, ...]  # a map and its truth, each `(1, H, W)`
Toolkit = Callable[[Sequence[Item]], dict[str, float]]

PIXELS = 2**23  # of all maps at one size, at most
ROUNDS = 5


def object_item(image: Tensor, mask: Tensor, size: Sequence[int] | None) -> Item:
    saliency, mask = (resized(x.float(), size) for x in (torchsal.MultiscalePCA()(image), mask))
    return saliency.mul(255).round().byte(), (mask > 0.5).byte() * 255


def fixation_item(image: Tensor, gaze: datasets.Gaze, size: Sequence[int] | None) -> Item:
    saliency = torchsal.MultiscalePCA(num_components=11)(image)
    if size:
        points = gaze.fixations[0].nonzero() * torch.tensor(size) / torch.tensor(image.shape[1:])
        gaze = datasets.gaze_from_points(points.flip(1), size)
    return resized(saliency, size), *gaze


def resized(plane: Tensor, size: Sequence[int] | None) -> Tensor:
    if not size:
        return plane
    return F.interpolate(plane[None], size, mode="bilinear", antialias=True)[0].clamp(0, 1)


def accumulate(items: Sequence[Item]) -> dict[str, float]:
    scores: Any = metrics.ObjectScores()
    if len(items[0]) == 3:
        scores = metrics.FixationScores(metrics.FixationPool(item[1] for item in items))
    for item in items:
        scores.update(*item)
    return scores.compute()


def call_functions(names: Sequence[str], items: Sequence[Item]) -> dict[str, float]:
    """Each metric's own function, once for each item. `max_f` of several has no such mean."""
    functions = {name: getattr(metrics, name) for name in names}
    if "sauc" in names:
        functions["sauc"] = partial(metrics.sauc, pool=metrics.FixationPool(x[1] for x in items))
    scores = {
        name: [function(x[0], x[2] if name in ("cc", "sim", "kl") else x[1]) for x in items]
        for name, function in functions.items()
    }
    return {name: torch.stack(x).mean().item() for name, x in scores.items() if name != "max_f"}


def evaluate(items: Sequence[Item], methods: int) -> dict[str, float]:
    """The maps come as the images, so that a method costs nothing but its scoring."""
    dataset = [(x, datasets.Gaze(*y) if len(y) == 2 else y[0]) for x, *y in items]
    labels = {str(number): lambda images: images[:, :1] for number in range(methods)}
    return dict(torchsal.evaluate(labels, dataset, segment=False, device="cpu")["0"])


def in_rounds(calls: Sequence[Callable[[], object]]) -> np.ndarray:
    """`(calls, ROUNDS)` seconds. Ratios are taken within a round, as a machine's speed drifts."""
    return np.array([[timeit(call, number=1) for call in calls] for _ in range(ROUNDS)]).T


def compare(toolkit: Toolkit, items: Sequence[Item], lead: float, tolerance: float) -> None:
    """Print our lead through each interface."""
    expected = toolkit(items)
    scorers = {
        ("accumulator", 1): partial(accumulate, items),
        ("functions", 1): partial(call_functions, list(expected), items),
        ("evaluate", 1): partial(evaluate, items, 1),
        ("evaluate, five methods", 5): partial(evaluate, items, 5),
    }
    if len({item[0].shape for item in items}) == 1:
        batch = [tuple(map(torch.stack, zip(*items, strict=True)))]
        scorers["accumulator, one batch", 1] = partial(accumulate, batch)
        scorers["functions, one batch", 1] = partial(call_functions, list(expected), batch)
    results = [scorer() for scorer in scorers.values()]
    theirs, *ours = 1e3 * in_rounds([partial(toolkit, items), *scorers.values()]) / len(items)
    print(f"  {'the toolkit':24}{np.median(theirs):8.2f} ms a map")
    for (name, methods), scores, taken in zip(scorers, results, ours, strict=True):
        ratio = np.median(theirs / taken) * methods
        difference = max(abs(scores[key] - expected[key]) for key in scores.keys() & expected)
        print(
            f"  {name:24}{np.median(taken) / methods:8.2f} ms a map {ratio:5.1f}×, scores differ "
            f"by {difference:.0e}: {verdict(ratio >= lead and difference <= tolerance)}"
        )


def against_toolkit(dataset: Any, sizes: Sequence[str], count: int) -> None:
    make, toolkit, targets = object_item, pysodmetrics_scores, (8, 1e-4)
    if isinstance(dataset, datasets.FixationDataset):
        make, toolkit, targets = fixation_item, pysaliency_scores, (6, 1e-3)
    for name in sizes:
        size = None if name == "own" else [int(side) for side in name.split("x")[::-1]]
        most = min(count, PIXELS // (size[0] * size[1])) if size else count
        items = [make(*pair, size) for pair in islice(dataset, most)]
        print(f"{len(items)} maps of {name} size")
        compare(toolkit, items, *targets)


def mean_shift(dataset: Any, count: int) -> None:
    images = islice((image for image, _ in dataset if image.shape[1:] == (300, 400)), count)
    times = np.median(in_rounds([partial(segment.mean_shift_regions, x) for x in images]), 1)
    print(f"{len(times)} images: median {np.median(times):.3f} s, slowest {max(times):.3f} s")
    print(verdict(max(times) <= 0.15))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["objects", "fixations", "mean-shift"])
    parser.add_argument("root", type=Path, help="the dataset's folder")
    parser.add_argument("--dataset", help="another one, such as pascal-s or osie")
    parser.add_argument("--sizes", nargs="+", default=["own", "128x96", "320x240", "2000x1500"])
    parser.add_argument("--count", type=int, default=40, help="of images, at most")
    arguments = parser.parse_args()
    print(machine(torch.device("cpu")))
    kind = arguments.dataset or ("toronto" if arguments.case == "fixations" else "asd")
    dataset = datasets.create(kind, arguments.root)
    if arguments.case == "mean-shift":
        mean_shift(dataset, arguments.count)
    else:
        against_toolkit(dataset, arguments.sizes, arguments.count)


if __name__ == "__main__":
    main()
