"""Times the metrics beside the usual toolkits, which get the same maps from memory, one a call.

objects     ASD, against PySODMetrics. Targets: 4× as fast, and equal to 1e-4
fixations   Toronto, against pysaliency. Target: equal to 1e-3
mean-shift  ASD's images of 400×300. Target: 0.15 s each
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from measure import machine, verdict
from toolkits import pysaliency_scores, pysodmetrics_scores

import torchsal
from torchsal import datasets, metrics, segment

Scorer = Callable[[Sequence[Any]], dict[str, float]]


def timed(function: Callable[[Any], Any], argument: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(argument), time.perf_counter() - start


def accumulate(scores: Any, items: Sequence[Any]) -> dict[str, float]:
    for item in items:
        scores.update(*item)
    return scores.compute()


def compare(ours: Scorer, theirs: Scorer, items: Sequence[Any]) -> tuple[float, float]:
    """Print and return our lead in speed, and the largest difference between two scores."""
    for scorer in ours, theirs:
        scorer(items[:2])
    (actual, our_time), (expected, their_time) = timed(ours, items), timed(theirs, items)
    lead = their_time / our_time
    difference = max(abs(actual[name] - score) for name, score in expected.items())
    print(
        f"{len(items)} maps: torchsal {our_time:.2f} s, the toolkit {their_time:.2f} s, "
        f"{lead:.1f}×; scores differ by at most {difference:.0e}"
    )
    return lead, difference


def objects(root: Path) -> bool:
    detector = torchsal.MultiscalePCA()
    pairs = [
        (detector(image).mul(255).round().byte(), mask.byte() * 255)
        for image, mask in datasets.ASD(root)
    ]
    lead, difference = compare(
        lambda pairs: accumulate(metrics.ObjectScores(), pairs), pysodmetrics_scores, pairs
    )
    return lead >= 4 and difference <= 1e-4


def fixations(root: Path) -> bool:
    def ours(scenes: Sequence[Any]) -> dict[str, float]:
        pool = metrics.FixationPool(counts for _, counts, _ in scenes)
        return accumulate(metrics.FixationScores(pool), scenes)

    detector = torchsal.MultiscalePCA(num_components=11)
    scenes = [(detector(image), *gaze) for image, gaze in datasets.Toronto(root)]
    return compare(ours, pysaliency_scores, scenes)[1] <= 1e-3


def mean_shift(root: Path, count: int = 100) -> bool:
    usual = (image for image, _ in datasets.ASD(root) if image.shape[1:] == (300, 400))
    images = list(islice(usual, count))
    segment.mean_shift_regions(images[0])
    seconds = [timed(segment.mean_shift_regions, image)[1] for image in images]
    median = statistics.median(seconds)
    print(f"{len(images)} images: median {median:.3f} s, slowest {max(seconds):.3f} s")
    return max(seconds) <= 0.15


def main() -> None:
    cases = {"objects": objects, "fixations": fixations, "mean-shift": mean_shift}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("root", type=Path, help="the dataset's folder")
    arguments = parser.parse_args()
    print(machine(torch.device("cpu")))
    print(verdict(cases[arguments.case](arguments.root)))


if __name__ == "__main__":
    main()
