"""Measures the comparison methods, and prints the tables of docs/classic.md.

agreement   correlation with the maps circulated with MSRA10K, in DATA/msra10k/{Imgs,Saliency}
toronto     AUC-Judd beside the published figures, on DATA/toronto
speed       milliseconds an image at 400×300; needs opencv-contrib-python-headless
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

import torchsal
from torchsal.detectors.classic import DETECTORS
from torchsal.io import read_image

OTHER_VARIANTS = {"gbvs": "benchmark", "sr": "authors"}
# The suffix of each method's benchmark maps, and the least median correlation that we accept.
MAPS = {
    "itti": ("IT", None),
    "aim": ("AIM", None),
    "sun": ("SUN", None),
    "gbvs": ("GB", 0.9),
    "swd": ("SWD", 0.9),
    "sr": ("SR", 0.75),
    "ft": ("FT", 0.98),
    "mss": ("MSS", 0.98),
    "lc": ("LC", 0.98),
    "hc": ("HC", 0.9),
    "ca": ("CA", 0.75),
}
# From the table of Ding et al., SalFBNet; `swd` from Table I of Zhou, Jin and Yang.
PUBLISHED_AUC = {"itti": 0.80, "aim": 0.76, "gbvs": 0.83, "swd": 0.83, "ca": 0.78}
AUC_TOLERANCE = 0.03
MOST_MILLISECONDS = dict.fromkeys(DETECTORS, 150) | {"ca": 1000}
MOST_MILLISECONDS |= dict.fromkeys(("sr", "ft", "mss", "lc", "hc"), 5)


def variants(name: str) -> dict[str, torch.nn.Module]:
    detectors = {name: torchsal.create(name)}
    if variant := OTHER_VARIANTS.get(name):
        detectors[f"{name} ({variant})"] = torchsal.create(name, variant=variant)
    return detectors


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def agreement(data: Path) -> None:
    paths = sorted((data / "msra10k" / "Imgs").glob("*.jpg"))
    print(f"{len(paths)} images: median and least correlation")
    for name, (suffix, target) in MAPS.items():
        for label, detector in variants(name).items():
            values = []
            for path in paths:
                theirs = read_image(data / "msra10k" / "Saliency" / f"{path.stem}_{suffix}.png")[0]
                values.append(np.corrcoef(detector(read_image(path)).ravel(), theirs.ravel())[0, 1])
            median = np.median(values)
            note = f"target {target}: {verdict(median >= target)}" if target else ""
            print(f"{label:17} {median:6.3f} {min(values):6.3f}  {note}")


def toronto(data: Path) -> None:
    dataset = torchsal.datasets.Toronto(data / "toronto")
    images = torch.stack([read_image(path) for path in dataset.images])
    fixations = torch.stack([dataset.fixations(index) for index in range(len(dataset))])
    for name in DETECTORS:
        for label, detector in variants(name).items():
            auc, note = float(torchsal.metrics.auc_judd(detector(images), fixations)), ""
            if published := PUBLISHED_AUC.get(name):
                note = f"published {published}: {verdict(abs(auc - published) <= AUC_TOLERANCE)}"
            print(f"{label:17} {auc:.3f}  {note}")


def median_seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    call()
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < budget:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def speed(data: Path, count: int = 16) -> None:
    import cv2

    paths = sorted((data / "asd" / "images").glob("*.jpg"))[:count]
    images = torch.cat([F.interpolate(read_image(path)[None], (300, 400)) for path in paths])
    print(f"a batch of {count}, {torch.get_num_threads()} threads: milliseconds an image")
    costs = {}
    for name, limit in MOST_MILLISECONDS.items():
        for label, detector in variants(name).items():
            costs[label] = median_seconds(lambda d=detector: d(images)) * 1000 / count
            print(f"{label:17} {costs[label]:6.2f}  limit {limit}: {verdict(costs[label] <= limit)}")

    peer = cv2.saliency.StaticSaliencySpectralResidual_create()
    arrays = images.flip(1).permute(0, 2, 3, 1).contiguous().numpy()
    cost = median_seconds(lambda: [peer.computeSaliency(x) for x in arrays]) * 1000 / count
    print(f"{'OpenCV sr':17} {cost:6.2f}  {cost / costs['sr']:.2f}× the time of ours")


if __name__ == "__main__":
    measurements = {"agreement": agreement, "toronto": toronto, "speed": speed}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("data", type=Path, nargs="?", default=os.environ.get("TORCHSAL_DATA", "."))
    arguments = parser.parse_args()
    measurements[arguments.measurement](arguments.data)
