"""Scores on OSIE beside those of pysaliency, which reads the same files with its own code.

Target: equal to 1e-3 with `origin=0`. The authors' reading, `origin=1`, lies half a pixel apart.
"""

import argparse
import shutil
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from measure import verdict
from scipy import ndimage
from toolkits import pysaliency_scores

import torchsal
from torchsal.datasets import OSIE


def pysaliency_counts(dataset: OSIE) -> list[np.ndarray]:
    """Each image's fixations, from `get_OSIE` with the local files in place of its downloads."""
    with warnings.catch_warnings(action="ignore"):  # It imports pkg_resources.
        from pysaliency.external_datasets import osie

    def fetch(address: str, target: str, *_: str) -> None:
        name = Path(target).name
        shutil.copy(files.get(name, dataset.images[0]), target)  # A subset lacks some images.

    files = {file.name: file for file in [*dataset.images, *dataset.truth_files]}
    with (
        mock.patch("urllib.request.urlretrieve", fetch),
        mock.patch.object(osie, "download_and_check", fetch),
        mock.patch.object(osie, "create_stimuli"),
    ):
        _, fixations = osie.get_OSIE()
    counts = []
    for image in dataset.images:
        own = fixations[fixations.n == int(image.stem) - 1001]
        counts.append(np.zeros((600, 800)))
        np.add.at(counts[-1], (own.y_int, own.x_int), 1)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the dataset's folder")
    parser.add_argument("methods", nargs="*", default=["gaze", "mspca", "center"])
    arguments = parser.parse_args()
    dataset = OSIE(arguments.root)
    counts = pysaliency_counts(dataset)
    densities = [ndimage.gaussian_filter(c, OSIE.DENSITY_SIGMA, mode="constant") for c in counts]
    truths = [[torch.from_numpy(plane)[None] for plane in planes] for planes in (counts, densities)]
    results = [
        torchsal.evaluate(arguments.methods, OSIE(arguments.root, origin=origin), device="cpu")
        for origin in (0, 1)
    ]
    worst = 0.0
    for name in arguments.methods:
        detector = torchsal.create(name)
        maps = [detector(torchsal.io.read_image(image)) for image in dataset.images]
        with np.errstate(divide="ignore"):
            expected = pysaliency_scores(list(zip(maps, *truths, strict=True)))
        for origin, result in enumerate(results):
            gaps = {metric: abs(result[name][metric] - score) for metric, score in expected.items()}
            print(f"{name}, origin={origin}:", *(f"{m} {gap:.1e}" for m, gap in gaps.items()))
            worst = max(worst, *gaps.values()) if origin == 0 else worst
    print(verdict(worst <= 1e-3))


if __name__ == "__main__":
    main()
