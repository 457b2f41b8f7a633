"""Dividing a stream of frames into shots."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, pairwise, product
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.detectors.inputs import to_working
from torchsal.ops.backend import Backend, use_backend
from torchsal.ops.filters import Filter, separable_filter

FLASH = 3  # the most frames for which a shot may be hidden, and still go on
#: Frames are of one shot if they match by this share of what the frames around them do,
MATCH = 0.53
RECOLORED = 0.11  # or by that share of a perfect match, if their colours differ by more than this

_SIDE, _SURROUND = 32, Filter.gaussian(13, 3.0)
_BLANK = 0.02  # the norm of a thumbnail's detail, up to which it is more blank than not


class _Sketch(NamedTuple):
    """What is compared of a frame."""

    spectrum: Tensor  # of its detail,
    blankness: float  # and what that lacks of a unit norm
    colors: Tensor  # its lightness and two chromas, each sorted
    kind: tuple[object, ...]  # which cannot change within a shot


def split_shots(frames: Iterable[Tensor], backend: Backend = "auto") -> Iterator[Iterator[Tensor]]:
    """The (C, H, W) frames of each shot in turn. This reads `FLASH` frames ahead."""
    pairs = ((frame, _sketch(frame, backend)) for frame in frames)
    for _, shot in groupby(_numbered(pairs), itemgetter(0)):
        yield map(itemgetter(1), shot)


def _numbered(pairs: Iterator[tuple[Tensor, _Sketch]]) -> Iterator[tuple[int, Tensor]]:
    ahead, shot = deque(islice(pairs, FLASH)), 0
    behind: deque[_Sketch] = deque(maxlen=FLASH + 1)
    for pair in chain(pairs, [None] * len(ahead)):
        ahead.extend([pair] if pair else [])
        if behind and _is_cut(behind, [sketch for _, sketch in ahead]):
            shot += 1
            behind.clear()
        frame, sketch = ahead.popleft()
        behind.append(sketch)
        yield shot, frame


def _is_cut(before: Sequence[_Sketch], after: Sequence[_Sketch]) -> bool:
    """Whether no frame of one side goes with any of the other."""
    if before[-1].kind != after[0].kind:
        return True
    if _match(before[-1], after[0]) > MATCH:
        return False
    # In a fast pan, no frame matches the next one well.
    usual = min(max((_match(*x) for x in pairwise(side)), default=1) for side in (before, after))
    return all(
        _match(one, other) < MATCH * (1 if _is_recolored(one, other) else usual)
        for one, other in product(before, after)
    )


def _sketch(frame: Tensor, backend: Backend) -> _Sketch:
    with use_backend(backend):
        small = to_working(frame[None], (_SIDE, _SIDE)).float().cpu()
        detail = (small - separable_filter(small, _SURROUND, _SURROUND, "replicate"))[0]
    norm = (float(detail.square().sum()) + _BLANK**2) ** 0.5
    red, green, blue = small[0, :, ::2, ::2].flatten(1)
    colors = torch.stack([(red + green + blue) / 3, 2 * (red - green), 2 * (blue - green)])
    spectrum = torch.fft.rfft2(detail / norm, (3 * _SIDE // 2,) * 2)
    kind = frame.shape, frame.dtype, frame.device
    return _Sketch(spectrum, _BLANK / norm, colors.sort().values, kind)


def _match(one: _Sketch, other: _Sketch) -> float:
    """Their correlation at the best shift: up to 1, as it is for two blank frames."""
    correlations = torch.fft.irfft2((one.spectrum * other.spectrum.conj()).sum(0))
    return float(correlations.max()) + one.blankness * other.blankness


def _is_recolored(one: _Sketch, other: _Sketch) -> bool:
    return float((one.colors - other.colors).abs().mean()) > RECOLORED
