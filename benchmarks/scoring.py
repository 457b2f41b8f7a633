"""Times the seven object metrics beside PySODMetrics, and mean-shift segmentation, on ASD.

The targets: the metrics at least 4× as fast and equal to 1e-4; mean shift within 0.15 s at 400×300.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import py_sod_metrics as sod
import torch
from torch import Tensor

import torchsal
from torchsal import datasets, metrics, segment


def our_scores(pairs: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
    scores = metrics.ObjectScores()
    for saliency, mask in pairs:
        scores.update(saliency, mask)
    return scores.compute()


def their_scores(pairs: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):  # Fmeasure is deprecated for a slower class.
        scorers = sod.Fmeasure(), sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()
    for saliency, mask in pairs:
        for scorer in scorers:
            scorer.step(saliency[0].numpy(), mask[0].numpy())
    results = {name: value for scorer in scorers for name, value in scorer.get_results().items()}
    return {
        "max_f": results["fm"]["curve"].max(),
        "mean_f": results["fm"]["curve"].mean(),
        "adaptive_f": results["fm"]["adp"],
        "weighted_f": results["wfm"],
        "s_measure": results["sm"],
        "e_measure": results["em"]["curve"].mean(),
        "mae": results["mae"],
    }


def object_metrics(dataset: datasets.ASD) -> None:
    """Both get the same 8-bit maps and masks from memory, one pair a call."""
    detector = torchsal.MultiscalePCA()
    pairs = [
        (detector(image).mul(255).round().byte(), mask.byte() * 255) for image, mask in dataset
    ]
    scores, seconds = [], []
    for score in (our_scores, their_scores):
        score(pairs[:2])
        start = time.perf_counter()
        scores.append(score(pairs))
        seconds.append(time.perf_counter() - start)
    (ours, theirs), (our_time, their_time) = scores, seconds
    print(
        f"{len(pairs)} maps: torchsal {our_time:.2f} s, PySODMetrics {their_time:.2f} s, "
        f"{their_time / our_time:.1f}×; "
        f"scores differ by at most {max(abs(ours[name] - theirs[name]) for name in theirs):.0e}"
    )


def mean_shift(dataset: datasets.ASD, count: int = 100) -> None:
    images = [image for image, _ in dataset if image.shape[1:] == (300, 400)][:count]
    segment.mean_shift_regions(images[0])
    seconds = []
    for image in images:
        start = time.perf_counter()
        segment.mean_shift_regions(image)
        seconds.append(time.perf_counter() - start)
    print(
        f"mean shift of {len(images)} images of 400×300: "
        f"median {statistics.median(seconds):.3f} s, slowest {max(seconds):.3f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="ASD's folder")
    dataset = datasets.ASD(parser.parse_args().root)
    print(f"{torch.get_num_threads()} threads")
    object_metrics(dataset)
    mean_shift(dataset)


if __name__ == "__main__":
    main()
