"""Mask files: grey levels, ids, colours, palettes or transparency, all as one bool plane."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torchsal.datasets.maps import to_grey
from torchsal.io import decode, deep
from torchsal.metrics.labels import MaskRule, Reading, Survey, mask_levels
from torchsal.ops.masks import inner

Color = tuple[int, ...]

_BLACK, _WHITE, _VOC_VOID = (0, 0, 0), (255, 255, 255), (224, 224, 192)
_MOST_SURVEYED = 500
_CHROMA = 32  # a grey mask picks up less in being saved


def read_mask(path: str | os.PathLike[str], masks: Reading = "auto") -> Tensor:
    """Read a bool `(1, H, W)` mask, as a set of one.

    Args:
        path: A file of grey levels, ids, label colours, or a shape on transparency.
        masks: "graded" takes levels above 128, and "labels" every value but the background.

    Raises:
        OSError: As `torchsal.io.read_image`.

    Example:
        >>> int(read_mask("data/folder/masks/a.png").sum())
        600
    """
    return MaskReader.of([Path(path)], masks)(path)


@dataclasses.dataclass(frozen=True)
class MaskReader:
    """How the mask files of one set are read. The default is the benchmarks' published rule."""

    rule: MaskRule = dataclasses.field(default_factory=MaskRule)
    ground: Color | None = None  # if the set has coloured labels

    @classmethod
    def of(cls, files: Sequence[Path], reading: Reading = "auto") -> "MaskReader":
        """The reader that suits these files, or an even sample of them."""
        survey, borders = Survey(reading), Counter[Color]()
        has_colors = has_black = is_varied = False
        for path in files[:: -(-len(files) // _MOST_SURVEYED)]:
            with suppress(OSError, ValueError):  # It is reported when its turn comes.
                planes = _planes(_read(path))
                if len(planes) == 1:
                    survey.add(planes)
                has_colors |= len(planes) == 3
                has_black |= bool(planes.amax(0).min() == 0)
                is_varied |= bool((planes != planes[:, :1, :1]).any())
                borders.update(_colors(_border(planes.expand(3, -1, -1))))
        if not has_colors:
            return cls(survey.rule())
        usual = max(borders, key=borders.__getitem__)
        on_black = usual != _WHITE and (has_black or not is_varied)
        return cls(survey.rule(), _BLACK if on_black else usual)

    def __call__(self, path: str | os.PathLike[str]) -> Tensor:
        picture = _read(path)
        if self == MaskReader():
            grey = np.asarray(picture.convert("L"))[None]
            if (found := grey > self.rule.above).any():
                return torch.from_numpy(found)
        planes = _planes(picture)
        if len(planes) == 1 and self.ground in (None, _BLACK):
            return self.rule(planes)
        return _labelled(planes.expand(3, -1, -1), self.ground or _BLACK)

    def __str__(self) -> str:
        if self.ground is None:
            return str(self.rule)
        colors = f"labels: every colour is object but the background, {self.ground}, and a void"
        return colors if self.ground != _BLACK else f"{colors}; grey files as {self.rule}"


def _read(path: str | os.PathLike[str]) -> Image.Image:
    """Upright, as `mask_levels` in mode L, or as colours in mode RGB."""
    with decode.opened(path) as file:
        source = decode.load(file)
        if isinstance(source, deep.Samples):
            return decode.upright(_from_samples(source), source)
        return decode.upright(_without_alpha(_with_void(source)), source)


def _planes(picture: Image.Image) -> Tensor:
    """`(3, H, W)` if a mask's labels are colours, or else its `(1, H, W)` levels."""
    planes = torch.from_numpy(np.stack([np.asarray(band) for band in picture.split()]))
    if len(planes) == 1:
        return planes
    darkest, brightest = planes.amin(0, keepdim=True), planes.amax(0, keepdim=True)
    if (tinted := brightest - darkest >= _CHROMA).any():
        # A mask that was drawn over its photograph keeps some of that along its edges.
        drawn = min((brightest >= _CHROMA).sum(), (darkest <= 255 - _CHROMA).sum())
        if 2 * tinted.sum() > drawn or 50 * (tinted & inner(tinted)).sum() > drawn:
            return planes
    # An id in the low bits of one channel must not round to the ground.
    return torch.maximum(to_grey(planes), brightest.clamp_(max=1))


def _from_samples(samples: deep.Samples) -> Image.Image:
    def levels(values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ValueError("the mask holds values that are not finite")
        kind = np.float32 if values.dtype.kind == "f" else np.int64
        return mask_levels(torch.from_numpy(values.astype(kind))).numpy()

    planes = levels(samples.colors)
    planes = 255 - planes if samples.inverted else planes
    if samples.alpha is not None:
        planes = np.dstack([planes, levels(samples.alpha)])
    return _without_alpha(Image.fromarray(planes[..., 0] if planes.shape[2] == 1 else planes))


def _with_void(image: Image.Image) -> Image.Image:
    """A palette's id 255, beside other labels in colour, is void whatever colour it was given."""
    if image.mode != "P" or not image.histogram()[255]:
        return image
    palette = np.resize(image.getpalette() or 0, (256, 3))
    others = palette[np.flatnonzero(image.histogram()[:255])]
    if len(others) > 1 and np.ptp(others, axis=1).max() >= _CHROMA and palette[255].any():
        palette[255] = _VOC_VOID
        image.putpalette(palette.astype(np.uint8).tobytes())
    return image


def _without_alpha(image: Image.Image) -> Image.Image:
    """Mode L or RGB. If transparency is the ground, all that is visible is a label, black too."""
    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    planes = torch.from_numpy(np.array(image.convert("RGBA"))).permute(2, 0, 1)
    colors, alpha = planes[:3], planes[3:]
    brightest = colors.amax(0, keepdim=True)
    black, clear = (alpha > 0) & (brightest == 0), alpha == 0
    on_black = (brightest * (alpha > 0)).any() and _border(black).sum() > _border(clear).sum()
    if not clear.any() or on_black:
        flat = (colors * (alpha / 255)).round().byte()
        return Image.fromarray(flat.permute(1, 2, 0).contiguous().numpy())
    return Image.fromarray((alpha * ~_is(colors, _VOC_VOID))[0].numpy())


def _labelled(colors: Tensor, ground: Color) -> Tensor:
    """Where `(3, H, W)` colours are neither the ground nor void."""
    distances = (colors.short() - torch.tensor(ground).short().view(3, 1, 1)).abs_()
    distances = distances.amax(0, keepdim=True).byte() * ~_is(colors, _VOC_VOID)
    # Each colour stands for its distance from the ground, where white alone can be an outline.
    levels = torch.where(_is(colors, _WHITE), distances, distances.clamp(max=219))
    survey = Survey("labels")
    survey.add(levels)
    return MaskRule(survey.least_level(), survey.rule().void)(levels)


def _is(colors: Tensor, color: Color) -> Tensor:
    return (colors == torch.tensor(color, dtype=torch.uint8).view(3, 1, 1)).all(0, keepdim=True)


def _border(planes: Tensor) -> Tensor:
    """`(C, N)`: the outermost pixels."""
    return torch.cat([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]], 1)


def _colors(pixels: Tensor) -> Counter[Color]:
    """How often each colour is among `(3, N)` uint8."""
    red, green, blue = pixels.numpy().astype(np.int32)
    packed, counts = np.unique(red << 16 | green << 8 | blue, return_counts=True)
    colors: Iterable[Color] = (tuple(value.to_bytes(3)) for value in packed.tolist())
    return Counter(dict(zip(colors, counts.tolist(), strict=True)))
