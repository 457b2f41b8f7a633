"""Scores cut-outs of composites whose alpha and colours are known, beside the map used as alpha.

The subjects are those of the odd-numbered entries of DATA/ecssd, less the rim of their masks. Each
figure is the median over them.
"""

import argparse
import os
import time
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from accuracy import header, row
from scipy import ndimage
from torch import Tensor

import torchsal
from torchsal.detectors.pictures import to_picture
from torchsal.ops.resample import fit, resize

GROUNDS = {"green": (30, 180, 60), "white": (255, 255, 255), "photograph": None}
COLUMNS = ("opaque", "clear", "edge error", "fringe", "box error", "specks", "ms")


def enlarged(planes: Tensor, size: tuple[int, int]) -> Tensor:
    return resize(planes[None].float(), size, "bicubic")[0]


def subject(image: Tensor, mask: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Colours, and the signed distance in pixels from a smooth outline, positive inside."""
    inside = mask[0].numpy() > 0
    distance = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    distance = torch.from_numpy(ndimage.gaussian_filter(distance, 1.5) - 2.5)
    size = fit(image.shape[1:], side)
    scale = side / max(image.shape[1:])
    return enlarged(image, size).clamp(0, 255), enlarged(distance[None], size) * scale


def map_as_alpha(image: Tensor, saliency: Tensor) -> Tensor:
    alpha = saliency.mul(255).round().byte()
    return torch.cat([image, alpha * (alpha >= 32)])


def scores(rgba: Tensor, colors: Tensor, alpha: Tensor, ground: Tensor, far: Tensor) -> list[float]:
    """Shares of the inside at 255 and of the ground at 0; along the edge, the error in levels on
    black and on white, and the share of the ground's colour in what shows; the box's error in
    pixels; and the number of specks."""
    found, shown = rgba[3] / 255, rgba[:3].float()
    edge = ~far
    a, b, own, true = found[edge], alpha[edge], shown[:, edge], colors[:, edge]
    error = sum(((own - behind) * a - (true - behind) * b).abs().mean() for behind in (0, 255)) / 2
    step = ground[:, edge] - true
    fringe = (a * (own - true) * step).sum() / (a * step * step).sum().clamp(min=1)
    boxes = [to_picture(plane[None] > 0).getbbox() or (0,) * 4 for plane in (found, alpha)]
    areas = np.bincount(ndimage.label(found.numpy() > 0, np.ones((3, 3)))[0].ravel())[1:]
    return [
        float((found[far & (alpha == 1)] == 1).float().mean()),
        float((found[far & (alpha == 0)] == 0).float().mean()),
        float(error),
        float(fringe),
        float(np.abs(np.subtract(*boxes)).max()),
        float((areas < 0.0003 * found.numel()).sum()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("TORCHSAL_DATA"))
    parser.add_argument("--half", choices=["even", "odd"], default="odd")
    parser.add_argument("--side", type=int, default=400, help="the longer one, in pixels")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--grounds", nargs="+", choices=GROUNDS, default=list(GROUNDS))
    options = parser.parse_args()
    dataset, detector = torchsal.datasets.ECSSD(options.data / "ecssd"), torchsal.ObjectSaliency()
    unit = options.side / 400
    results: dict[tuple[str, ...], list[list[float]]] = {}
    for index in range(options.half == "odd", 2 * options.count, 2):
        colors, distance = subject(*dataset[index], options.side)
        alpha = (distance[0] / (1.5 * unit**0.3) + 0.5).clamp(0, 1)
        far = distance[0].abs() > 3 * unit
        # In a photograph the detector would find another subject, so this stands in for its map.
        overshooting = (distance / unit / 2 + 1).clamp(0, 1)
        for name in options.grounds:
            if level := GROUNDS[name]:
                ground = torch.tensor(level).float().view(3, 1, 1).expand_as(colors)
            else:
                ground = enlarged(dataset[-1 - index][0], colors.shape[1:]).clamp(0, 255)
            exact, content = ground.lerp(colors, alpha).round().byte(), BytesIO()
            to_picture(exact).save(content, "JPEG", quality=85)
            for kind, image in ("PNG", exact), ("JPEG", torchsal.io.read_image(content)):
                saliency = detector(image) if level else overshooting
                for method in map_as_alpha, torchsal.draw.cutout:
                    start = time.perf_counter()
                    rgba = method(image, saliency)
                    spent = 1000 * (time.perf_counter() - start)
                    found = [*scores(rgba, colors, alpha, ground, far), spent]
                    results.setdefault((name, kind, method.__name__), []).append(found)
    header("ground", "file", "method", *COLUMNS)
    for key, values in results.items():
        row(*key, *(f"{value:.3g}" for value in np.nanmedian(values, 0)))


if __name__ == "__main__":
    main()
