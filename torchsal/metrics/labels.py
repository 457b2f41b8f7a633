"""Which values of a mask mean the object. That is decided once, from all the masks of a set.

Masks are *graded* (white is the object, and grey is a soft edge or a minority's vote) or hold
*labels* (each value but 0 is an object). One mask often cannot tell: 106 is either.
"""

import dataclasses
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from torchsal.detectors import settings
from torchsal.kernels.scoring import MIDDLE, VOIDS
from torchsal.ops.masks import graded_levels, inner, tally_masks

Reading = Literal["auto", "graded", "labels"]

_WHITE = 250
_NOISE = 3  # a ground that went through JPEG is up to this bright
_SMALL_ID = 32
_MOST_VOTERS = 12  # as in PASCAL-S
_SOLID = 0.25  # the least share of a region's pixels that are not on its edge


@dataclasses.dataclass(frozen=True)
class MaskRule:
    """Levels above `above` are object, except `void`."""

    above: int = MIDDLE
    void: int | None = None

    def __call__(self, levels: Tensor) -> Tensor:
        """`(..., H, W)` `mask_levels` as bool."""
        found = levels.clamp(min=self.above).sub_(self.above).bool()  # A CPU's `>` is far slower.
        if self.void:
            labels = found & (levels != self.void)
            return torch.where(labels.any((-2, -1), keepdim=True), labels, found)
        # Any set may hold a mask of zeros and ones. Specks of 1 are noise.
        if self.above and (ones := levels.amax((-2, -1), keepdim=True) == 1).any():
            solid, area = ((x * levels).sum((-2, -1), keepdim=True) for x in (inner(levels), 1))
            found |= ones & (solid >= _SOLID * area) & (levels == 1)
        return found

    def __str__(self) -> str:
        if self.above:
            return f"graded: levels above {self.above} of 255 are object, as is 1 in a 0/1 mask"
        void = f" and the void, {self.void}" if self.void else ""
        return f"labels: every value is object but the background{void}"


class Survey:
    """What the masks seen so far show of their set's `MaskRule`.

    Args:
        reading: "graded" or "labels" settles the question. A void outline is still looked for.
    """

    def __init__(self, reading: Reading = "auto") -> None:
        self._reading = settings.choice("masks", reading, ("auto", "graded", "labels"))
        self._pixels, self._inner = np.zeros(256, np.int64), np.zeros(256, np.int64)  # by level
        self._mixed = False  # whether one mask has levels on both sides of the middle
        # Pixel sides where labels touch the ground, where they touch white, and where those two do.
        self._contacts = np.zeros(3, np.int64)

    def add(self, levels: Tensor) -> bool:
        """Take note of `(..., H, W)` `mask_levels`. Returns whether any is neither 0 nor 255."""
        masks = levels if levels.ndim == 3 else levels.reshape(-1, *levels.shape[-2:])
        has_grey = False
        for pixels, solid, sides in tally_masks(masks).cpu().numpy():
            if np.count_nonzero(pixels[1:255]):
                has_grey = True
                dark, light = map(np.count_nonzero, (pixels[1 : MIDDLE + 1], pixels[MIDDLE + 1 :]))
                self._mixed |= bool(dark and light)
                if pixels[0]:
                    self._contacts += sides[:3]
            self._pixels += pixels
            self._inner += solid
        return has_grey

    def read(self, masks: Tensor) -> Tensor:
        """Take note of `(..., H, W)` masks of any dtype, and return them as bool."""
        if masks.dtype == torch.bool or not masks.numel():
            return masks.bool()
        levels = mask_levels(masks)
        # Every rule reads black and white alike.
        return self.rule()(levels) if self.add(levels) else levels.bool()

    def rule(self) -> MaskRule:
        levels, solid = self._levels()
        if self._reading == "graded" or not len(levels):
            return MaskRule()
        if self._reading == "labels":
            return MaskRule(0, self._void())
        if not self._pixels[0]:
            return MaskRule()
        if void := self._void():
            return MaskRule(0, void)
        if levels[0] > MIDDLE or (self._mixed and _are_votes(levels)):
            return MaskRule()
        if levels[-1] >= _WHITE:
            has_labels = ((solid <= MIDDLE) & (solid > _NOISE * self._mixed)).any()
            return MaskRule(0 if has_labels and not self._is_soft() else MIDDLE)
        return MaskRule(self.least_level())

    def least_level(self) -> int:
        """What labels lie above: 0, or halfway up the faintest if JPEG or resizing blurred them."""
        levels, solid = self._levels()
        if not self._is_soft() or (not len(solid) and len(levels) <= _SMALL_ID):
            return 0
        solid = solid[100 * self._pixels[solid] >= self._pixels[1:].sum()]
        return int(solid[8 * solid >= solid[-1]][0] if len(solid) else levels[-1]) // 2

    def _levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The levels above 0 that occur, and those of them that fill regions."""
        levels = np.flatnonzero(self._pixels[1:]) + 1
        return levels, levels[self._inner[levels] >= _SOLID * self._pixels[levels]]

    def _is_soft(self) -> bool:
        levels, solid = map(len, self._levels())
        return levels - solid > max(solid, 3)

    def _void(self) -> int | None:
        """The highest level, if it outlines the others, or is a lesser patch beside small ids."""
        levels, _ = self._levels()
        *others, top = levels.tolist()
        if top not in VOIDS or self._is_soft():
            return None
        labelled = self._pixels[others].sum()
        if self._inner[others].sum() <= 2 * _SOLID * labelled:
            return None
        bare, lined, outside = self._contacts
        is_outline = 2 * bare < min(lined, outside)
        has_ids = self._mixed and others[-1] <= _SMALL_ID and not _are_votes(levels)
        is_patch = has_ids and self._pixels[top] < labelled < self._pixels[0]
        return top if is_outline or is_patch else None


def mask_levels(masks: Tensor) -> Tensor:
    """Masks of any dtype as uint8. Ids stay above 0, and negative ones, which mean void, do not."""
    if masks.dtype in (torch.uint8, torch.bool):
        return masks if masks.dtype == torch.uint8 else masks.byte() * 255
    is_float, values = masks.is_floating_point(), masks.detach().float()
    peak = values.amax().item()
    # Resampling overshoots, so each range has room above it.
    if is_float and peak < 1.5:
        return graded_levels(values)
    if peak > (384 if is_float else 255):
        values = torch.where(values >= 1, (values / 257).round().clamp(min=1), 0)
    return values.round().clamp_(0, 255).byte()


def _are_votes(levels: np.ndarray) -> bool:
    """Whether every level is a share of one small group of people."""
    steps = 255 / np.arange(2, _MOST_VOTERS + 1)[:, None]
    nearest = np.maximum(np.round(levels / steps), 1) * steps
    return bool((np.abs(levels - nearest) <= 1.5).all(1).any())
