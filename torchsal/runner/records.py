"""What a job can say of an image, as JSON. All is in the pixels of the upright file."""

import dataclasses
from typing import Any

import numpy as np
from torch import Tensor

from torchsal.io.original import Original
from torchsal.ops.resample import resize
from torchsal.runner import transparency
from torchsal.runner.render import Renderer, best_box
from torchsal.segment.composition import Composition
from torchsal.segment.confidence import Rule
from torchsal.segment.objects import Found, objects_in

_DIGITS = 4  # of a score


@dataclasses.dataclass(frozen=True)
class _Record(Renderer):
    uses_alpha = uses_original = True
    bytes_a_pixel = 32
    rule: Rule

    def _find(self, source: Original, saliency: Tensor) -> Found:
        whole = resize(saliency[None], source.size)[0]
        return objects_in(transparency.flatten(source.image), whole, self.rule)


@dataclasses.dataclass(frozen=True)
class Boxes(_Record):
    """The objects' boxes, and a crop for each aspect. With `composes`, no map places the crops."""

    aspects: dict[str, float]
    composes: bool

    def __call__(self, source: Original, saliency: Tensor) -> dict[str, Any]:
        found, planes = self._find(source, saliency), saliency
        if self.composes:
            planes = Composition()(transparency.flatten(source.image)[None])[0]
            planes = transparency.with_shape(source.image, planes)
        objects = zip(found["boxes"].tolist(), found["scores"].tolist(), strict=True)
        return _summary(source, found) | {
            "objects": [{"box": box, "score": round(score, _DIGITS)} for box, score in objects],
            "crops": {name: best_box(planes, source.size, x) for name, x in self.aspects.items()},
        }


@dataclasses.dataclass(frozen=True)
class Annotations(_Record):
    """The image's part of a COCO file."""

    def __call__(self, source: Original, saliency: Tensor) -> dict[str, Any]:
        found = self._find(source, saliency)
        objects = zip(found["masks"], found["boxes"].tolist(), found["scores"], strict=True)
        return _summary(source, found) | {
            "annotations": [
                {
                    "bbox": [left, top, right - left, bottom - top],
                    "area": int(mask.count_nonzero()),
                    "score": round(float(score), _DIGITS),
                    "segmentation": {"size": source.size, "counts": run_lengths(mask.numpy())},
                }
                for mask, (left, top, right, bottom), score in objects
            ]
        }


def run_lengths(mask: np.ndarray) -> str:
    """An `(H, W)` bool mask in COCO's compressed form: its runs down the columns, false first."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    runs = np.diff(changes, prepend=0, append=mask.size)
    runs[3:] = runs[3:] - runs[1:-2]
    letters = bytearray()
    for value in runs.tolist():
        while not -16 <= value < 16:  # Five bits a letter, and a sixth if more follow.
            letters.append(48 + (value & 31 | 32))
            value >>= 5
        letters.append(48 + (value & 31))
    return letters.decode()


def _summary(source: Original, found: Found) -> dict[str, Any]:
    height, width = source.size
    return {"width": width, "height": height, "confidence": round(found["confidence"], _DIGITS)}
