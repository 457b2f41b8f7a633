"""Measures the comparison methods, and prints the figures of docs/classic.md.

agreement   correlation with the maps circulated with MSRA10K, in DATA/msra10k/{Imgs,Saliency}
toronto     AUC-Judd beside the published figures, on DATA/toronto
speed       milliseconds an image at 400×300, on DATA/asd; OpenCV's `sr` needs the `peers` extra
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measure import machine, opencv_loop, photographs, seconds, verdict

import torchsal
from torchsal.detectors.classic import DETECTORS
from torchsal.io import read_image

OTHER_SETTINGS = {
    "aim": ("blur", False),
    "gbvs": ("variant", "benchmark"),
    "sr": ("variant", "authors"),
}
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
    if name in OTHER_SETTINGS:
        key, value = OTHER_SETTINGS[name]
        detectors[f"{name}, {key}={value}"] = torchsal.create(name, **{key: value})
    return detectors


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
            print(f"{label:24} {median:6.3f} {min(values):6.3f}  {note}")


def toronto(data: Path) -> None:
    methods = {label: method for name in DETECTORS for label, method in variants(name).items()}
    results = torchsal.evaluate(methods, torchsal.datasets.Toronto(data / "toronto"), progress=True)
    for label, scores in results.items():
        auc, note = scores["auc_judd"], ""
        if published := PUBLISHED_AUC.get(label.partition(",")[0]):
            note = f"published {published}: {verdict(abs(auc - published) <= AUC_TOLERANCE)}"
        print(f"{label:24} {auc:.3f}  {note}")


def speed(data: Path, count: int = 16) -> None:
    images = photographs(data / "asd" / "images", count, "400x300")
    print(f"{machine(images.device)}: milliseconds an image in a batch of {count}")
    for name, limit in MOST_MILLISECONDS.items():
        for label, detector in variants(name).items():
            cost = seconds([partial(detector, images)], budget=0.5)[0] * 1000 / count
            print(f"{label:24} {cost:6.2f}  limit {limit}: {verdict(cost <= limit)}")
    if peer := opencv_loop(images, "SpectralResidual"):
        calls = [partial(torchsal.create("sr"), images), peer]
        ours, theirs = (cost * 1000 / count for cost in seconds(calls))
        print(f"sr {ours:.2f}, OpenCV's {theirs:.2f}: {theirs / ours:.2f}× as fast")


if __name__ == "__main__":
    measurements = {"agreement": agreement, "toronto": toronto, "speed": speed}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("data", type=Path, nargs="?", default=os.environ.get("TORCHSAL_DATA", "."))
    arguments = parser.parse_args()
    measurements[arguments.measurement](arguments.data)
