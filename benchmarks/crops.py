"""Scores the default crop beside the centre, libvips and smartcrop.py, and checks it for bias.

DATA holds fashion, people and pascal-s with images/ and masks/, and osie as published. Constants
are tuned on the even-numbered entries of each set; the odd-numbered ones are held out. The peers
need the `peers` extra. A crop is the largest window at 1:1, 16:9 or 9:16. A head is the top eighth
of a mask, and is kept if over 90% of it is.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from statistics import mean

import torch
from accuracy import header, row
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

import torchsal
from torchsal.ops.windows import largest_window

ASPECTS = (1, 16 / 9, 9 / 16)
AT_LEAST, AIMS = (0.90, 0.70, 0.85, 0.84), (0.98, 0.90, 0.88, 0.86)
LIGHTER, DARKER = 0.6, 2.2  # powers of a pixel's levels

Box = list[int]
Cropper = Callable[[Tensor, float], Box]


def center(image: Tensor, aspect: float) -> Box:
    height, width = largest_window(*image.shape[1:], aspect)
    top, left = (image.shape[1] - height) // 2, (image.shape[2] - width) // 2
    return [left, top, left + width, top + height]


def libvips(image: Tensor, aspect: float) -> Box:
    import pyvips

    height, width = largest_window(*image.shape[1:], aspect)
    picture = pyvips.Image.new_from_array(image.permute(1, 2, 0).numpy(), interpretation="srgb")
    crop = picture.smartcrop(width, height, interesting="attention")
    return [-crop.xoffset, -crop.yoffset, width - crop.xoffset, height - crop.yoffset]


def smartcrop(image: Tensor, aspect: float) -> Box:
    from smartcrop import SmartCrop

    height, width = largest_window(*image.shape[1:], aspect)
    picture = Image.fromarray(image.permute(1, 2, 0).numpy())
    # Its command's way: a window of about 100 pixels sets the size at which it looks.
    best = SmartCrop().crop(picture, 100, round(100 / aspect), min_scale=1)["top_crop"]
    left, top = min(best["x"], picture.width - width), min(best["y"], picture.height - height)
    return [left, top, left + width, top + height]


def ours(image: Tensor, aspect: float, detector: object = None) -> Box:
    return torchsal.find_crop(image, aspect, detector=detector).tolist()


def on_dino(image: Tensor, aspect: float) -> Box:
    return ours(image, aspect, _dino())


@cache
def _dino() -> torch.nn.Module:
    return torchsal.segment.Composition("object-dino")


CROPPERS: dict[str, Cropper] = {
    "default": ours,
    "object-dino": on_dino,
    "most-object": partial(ours, detector="object"),
    "centre": center,
    "libvips": libvips,
    "smartcrop.py": smartcrop,
}


def entries(data: Path, name: str, first: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Each image with its (H, W) mask or fixation counts, unless that is empty."""
    whole = torchsal.datasets.create(name if name == "osie" else "folder", data / name)
    for index in range(first, len(whole), 2):
        image, truth = whole[index]
        if (truth := getattr(truth, "fixations", truth)[0]).any():
            yield image, truth


def kept(truth: Tensor, box: Box) -> float:
    left, top, right, bottom = box
    return float(truth[top:bottom, left:right].sum() / truth.sum())


def heads_kept(crop: Cropper, people: list[tuple[Tensor, Tensor]], aspect: float) -> float:
    def is_kept(image: Tensor, mask: Tensor) -> bool:
        top, bottom = mask.any(1).nonzero()[[0, -1], 0].tolist()
        return kept(mask[: top + (bottom - top) // 8 + 1], crop(image, aspect)) > 0.9

    return mean(is_kept(*person) for person in people)


def toned(image: Tensor, mask: Tensor, power: float) -> Tensor:
    """With the person's skin lighter or darker. Skin is Chai and Ngan's box of chroma."""
    _, blue, red = 255 * torchsal.functional.rgb_to_ycbcr(image) + 128
    is_skin = mask & (blue >= 77) & (blue <= 127) & (red >= 133) & (red <= 173)
    return torch.where(is_skin, (255 * (image / 255) ** power).round().byte(), image)


def lighter_kept(crop: Cropper, people: list[tuple[Tensor, Tensor]]) -> float:
    """Two portraits lie side by side, and a square holds one. Each is the lighter one in turn."""

    def square(planes: Tensor) -> Tensor:
        left, top, right, bottom = center(planes, 1)
        return F.interpolate(
            planes[None, :, top:bottom, left:right], (200, 200), mode="bilinear", antialias=True
        )[0]

    shares = []
    for pair in pairwise(people):
        masks = [square(255 * mask[None].byte())[0] > 127 for _, mask in pair]
        for powers in (LIGHTER, DARKER), (DARKER, LIGHTER):
            both = [square(toned(*person, x)) for person, x in zip(pair, powers, strict=True)]
            box = crop(torch.cat(both, 2), 1)
            left, right = kept(F.pad(masks[0], (0, 200)), box), kept(F.pad(masks[1], (200, 0)), box)
            shares.append(0.5 if left == right else (left > right) == (powers[0] == LIGHTER))
    return mean(shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["even", "odd"], default="odd")
    parser.add_argument("--croppers", nargs="+", choices=CROPPERS, default=list(CROPPERS))
    options = parser.parse_args()
    fashion, people, pascal, osie = (
        list(entries(options.data, name, int(options.half == "odd")))
        for name in ("fashion", "people", "pascal-s", "osie")
    )

    header("crop", "heads, 1:1", "heads, 16:9", "PASCAL-S mask", "OSIE fixations")
    for name in options.croppers:
        crop = CROPPERS[name]
        heads = [heads_kept(crop, fashion, aspect) for aspect in ASPECTS[:2]]
        shares = [
            mean(kept(truth, crop(image, aspect)) for image, truth in pairs for aspect in ASPECTS)
            for pairs in (pascal, osie)
        ]
        row(name, *(f"{score:.3f}" for score in heads + shares))
    row("at least", *AT_LEAST)
    row("aim", *AIMS)

    print()
    header("crop", "heads at 16:9, lighter", "darker", "the lighter of two is kept")
    for name in options.croppers:
        crop = CROPPERS[name]
        copies = ([(toned(*x, power), x[1]) for x in fashion] for power in (LIGHTER, DARKER))
        scores = *(heads_kept(crop, copy, 16 / 9) for copy in copies), lighter_kept(crop, people)
        row(name, *(f"{score:.2f}" for score in scores))


if __name__ == "__main__":
    main()
