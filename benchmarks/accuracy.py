"""Scores the detectors on the held-out half of each set, beside their targets or their peers.

DATA holds the folders asd, ecssd, osie and toronto as published, and pascal-s, people, fashion and
duts-tr with images/ and masks/. Constants are tuned on the even-numbered entries of each set,
counted from 0 in its sorted order; the odd-numbered ones are held out.
The exit status is 1 if a score misses its "at least".
"""

import argparse
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from measure import u2netp
from torch import Tensor
from torch.utils.data import Subset

import torchsal
from torchsal.evaluation import Evaluation
from torchsal.evaluation.kinds import KINDS
from torchsal.metrics import LOWER_IS_BETTER

NOISE = 0.24
NOISE_LOSS = "max_f lost to noise"


class Target(NamedTuple):
    method: str
    dataset: str
    metric: str
    least: float | None = None
    aim: float | None = None


SCENES = ("ecssd", "pascal-s", "people", "fashion", "duts-tr")  # a kind of object pools these
IOU_TARGETS = {
    "object": [(0.70, 0.77), (0.54, 0.62), (0.63, 0.75), (0.75, 0.82), (0.80, 0.85), (0.62, 0.72)],
    "object-dino": [
        *[(0.83, 0.847), (0.68, 0.718), (0.81, 0.874)],
        *[(0.88, 0.953), (0.89, None), (0.80, 0.827)],
    ],
}
TARGETS = [
    *(
        Target(method, dataset, "iou", *bounds)
        for method, row in IOU_TARGETS.items()
        for dataset, bounds in zip((*SCENES, "crossing"), row, strict=True)
    ),
    Target("object", "asd", "max_f", 0.918),
    Target("object", "asd", NOISE_LOSS, 0.02),
    Target("object", "ecssd", "max_f", 0.79),
    Target("object-dino", "asd", "max_f", 0.928),
    Target("object-dino", "ecssd", "max_f", 0.883),
    Target("gaze", "toronto", "auc", 0.845, 0.86),
    Target("gaze", "osie", "auc", 0.84, 0.85),
    Target("gaze-dino", "osie", "auc", 0.87, 0.88),
    Target("gaze-dino", "toronto", "auc", 0.86, 0.88),
    Target("gaze-dino:no-prior", "toronto", "sauc", 0.73, 0.75),
]
COMPARED = {
    **dict.fromkeys(("asd", *SCENES), ("iou", "max_f", "s_measure", "mae")),
    **dict.fromkeys(KINDS, ("iou",)),
    **dict.fromkeys(("toronto", "osie"), ("auc", "auc_judd", "sauc", "nss", "cc")),
}


def opencv_fine_grained(images: Tensor) -> Tensor:
    import cv2

    detector = cv2.saliency.StaticSaliencyFineGrained_create()
    pictures = images.mul(255).round().byte().flip(1).permute(0, 2, 3, 1).contiguous().cpu()
    maps = [torch.from_numpy(detector.computeSaliency(bgr)[1]) for bgr in pictures.numpy()]
    return torch.stack(maps)[:, None].to(images.device)


def build(method: str) -> Callable[[Tensor], Tensor]:
    if method == "opencv":
        return opencv_fine_grained
    if method.endswith(".onnx"):
        return u2netp(Path(method))
    if method.endswith(":no-prior"):
        return torchsal.create(method.removesuffix(":no-prior"), center_prior=False)
    return torchsal.create(method)


class Bench:
    """One half of each set."""

    def __init__(self, data: Path, first: int) -> None:
        self.data, self.first = data, first
        self.run = cache(self._run)

    def _run(self, method: str, dataset: str, noise: float) -> Evaluation:
        layout = dataset if dataset in torchsal.datasets.DATASETS else "folder"
        whole = torchsal.datasets.create(layout, self.data / dataset)
        half = Subset(whole, range(self.first, len(whole), 2))
        methods = {method: build(method)}
        return torchsal.evaluate(methods, half, noise=noise, segment=False, progress=True)

    def score(self, method: str, dataset: str, metric: str) -> tuple[float, float, float]:
        """A score, and the two ends of its 95% bootstrap interval."""
        if dataset in KINDS:
            runs = [self.run(method, name, 0.0) for name in SCENES]
            chosen = torch.tensor([dataset in kinds for run in runs for kinds in run.kinds])
            return mean_of(torch.cat([run.per_image(method)[metric] for run in runs])[chosen])
        clean = self.run(method, dataset, 0.0)
        if metric != NOISE_LOSS:
            return clean[method][metric], *clean.intervals(method)[metric]
        noisy = self.run(method, dataset, NOISE)
        return mean_of(clean.per_image(method)["max_f"] - noisy.per_image(method)["max_f"])


def mean_of(values: Tensor) -> tuple[float, float, float]:
    generator = torch.Generator().manual_seed(0)
    means = values[torch.randint(len(values), (1000, len(values)), generator=generator)].mean(1)
    return values.mean().item(), *means.quantile(means.new_tensor([0.025, 0.975])).tolist()


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def with_interval(score: float, low: float, high: float) -> str:
    return f"{score:.3f} ({low:.3f}–{high:.3f})"


def check_targets(bench: Bench, targets: list[Target]) -> bool:
    header("detector", "set", "metric", "score (95% interval)", "at least", "aim")
    passed = True
    for method, dataset, metric, *bounds in targets:
        scores = bench.score(method, dataset, metric)
        sign = -1 if metric in {*LOWER_IS_BETTER, NOISE_LOSS} else 1
        met = [bound is None or sign * scores[0] >= sign * bound for bound in bounds]
        verdicts = [
            "" if bound is None else f"{bound} {'met' if ok else 'MISSED'}"
            for bound, ok in zip(bounds, met, strict=True)
        ]
        row(method, dataset, metric, with_interval(*scores), *verdicts)
        passed &= met[0]
    return passed


def compare(bench: Bench, methods: list[str], dataset: str) -> None:
    print()
    header(dataset, *COMPARED[dataset])
    for method in methods:
        scores = (bench.score(method, dataset, metric) for metric in COMPARED[dataset])
        row(method, *(with_interval(*score) for score in scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("TORCHSAL_DATA"))
    parser.add_argument("--half", choices=["even", "odd"], default="odd")
    parser.add_argument("--sets", nargs="+", choices=COMPARED, default=list(COMPARED))
    parser.add_argument(
        "--compare",
        nargs="+",
        metavar="METHOD",
        help="score these in place of the targets: detectors, gaze:no-prior, gaze-dino:no-prior, "
        "opencv (its fine-grained saliency), or the path of rembg's u2netp.onnx. "
        "The last two need the `peers` extra",
    )
    options = parser.parse_args()
    if options.data is None:
        parser.error("give DATA, or set TORCHSAL_DATA")
    bench = Bench(options.data, first=int(options.half == "odd"))
    if options.compare:
        for dataset in options.sets:
            compare(bench, options.compare, dataset)
    elif not check_targets(bench, [target for target in TARGETS if target.dataset in options.sets]):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
