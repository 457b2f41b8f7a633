"""Scores an object detector on altered copies of the held-out scenes, beside each target.

DATA is as for accuracy.py.
"""

import argparse
import statistics
from pathlib import Path

import torch
from accuracy import SCENES
from scipy.stats import spearmanr
from targets import check
from torch import Tensor
from torch.nn import functional as F

import torchsal

GROUNDS = {"white": (255,) * 3, "black": (0,) * 3, "grey": (128,) * 3, "green": (30, 160, 60)}
# Left, right, top and bottom, in shares of the picture's sides; and the level.
FRAMES = {
    "a thin grey frame": ((0.02,) * 4, 128),
    "a wide white frame": ((0.12,) * 4, 255),
    "a black frame": ((0.08,) * 4, 0),
    "bars above and below": ((0, 0, 0.17, 0.17), 0),
    "bars at the sides": ((0.35, 0.35, 0, 0), 0),
}

Pair = tuple[Tensor, Tensor]


def held_out(data: Path, every: int) -> list[Pair]:
    sets = [torchsal.datasets.create(n if n == "ecssd" else "folder", data / n) for n in SCENES]
    pairs = (scenes[index] for scenes in sets for index in range(1, len(scenes), 2 * every))
    return [(image, mask) for image, mask in pairs if mask.any()]


def framed(image: Tensor, mask: Tensor, shares: tuple[float, ...], level: int) -> Pair:
    height, width = mask.shape[1:]
    sides = zip(shares, (width, width, height, height), strict=True)
    margins = [round(share * side) for share, side in sides]
    return F.pad(image, margins, value=level), F.pad(mask, margins)


def pasted(image: Tensor, mask: Tensor, color: tuple[int, ...]) -> Pair:
    """The subject alone on a plain ground, with a margin of 3%."""
    rows, columns = (mask[0].any(dim).nonzero()[:, 0] for dim in (1, 0))
    box = ..., slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    image, mask = framed(image[box], mask[box], (0.032,) * 4, 0)
    return torch.where(mask, image, image.new_tensor(color).view(3, 1, 1)), mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--detector", default="object")
    parser.add_argument("--every", type=int, default=1, help="take every n-th held-out image")
    options = parser.parse_args()
    detector, pairs = torchsal.create(options.detector), held_out(options.data, options.every)

    def ious(some: list[Pair]) -> list[float]:
        return [torchsal.metrics.iou(detector(image), mask).item() for image, mask in some]

    clean = ious(pairs)
    print(f"{options.detector} on {len(pairs)} images: IoU {statistics.mean(clean):.3f}")
    for name, color in GROUNDS.items():
        scores = ious([pasted(*pair, color) for pair in pairs])
        check(f"100 IoU, pasted on {name}", 100 * statistics.mean(scores), 95)
    altered = {name: [framed(*pair, *frame) for pair in pairs] for name, frame in FRAMES.items()}
    altered["a quarter of the light"] = [((image / 4).round().byte(), m) for image, m in pairs]
    for name, copies in altered.items():
        loss = statistics.mean(clean) - statistics.mean(ious(copies))
        check(f"100 IoU lost to {name}", 100 * loss, most=3)
    trust = [torchsal.find_objects(image, detector)["confidence"] for image, _ in pairs]
    check("Spearman's rho of confidence and IoU", spearmanr(trust, clean).statistic, 0.6)

    y, x = torch.meshgrid(torch.arange(3000), torch.arange(4000), indexing="ij")
    disc = (torch.hypot(y - 1500.0, x - 2000.0) < 900)[None]
    figure, ground = (
        F.interpolate(torchsal.io.read_image(path)[None], (3000, 4000), mode="bilinear")[0]
        for path in sorted(Path(torchsal.__file__).with_name("assets").glob("*.jpg"))[2:]
    )
    maps = detector(torch.where(disc, figure, ground))
    between = ((maps > 0.1) & (maps < 0.9)).sum().item()
    check("pixels across an edge at 12 megapixels", between / (2 * torch.pi * 900), most=3)


if __name__ == "__main__":
    main()
