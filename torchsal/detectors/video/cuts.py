"""Dividing a stream of frames into shots."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, product
from operator import itemgetter

import torch
from torch import Tensor

from torchsal.ops.resample import resize

FLASH = 3  # the most frames for which a shot may be hidden, and still go on
UNLIKE = 0.45  # the `difference` beyond which two frames are of different shots

_SIDE = 32


def split_shots(frames: Iterable[Tensor]) -> Iterator[Iterator[Tensor]]:
    """The (C, H, W) frames of each shot in turn. This reads `FLASH` frames ahead."""
    for _, shot in groupby(_numbered(iter(frames)), itemgetter(0)):
        yield map(itemgetter(1), shot)


def _numbered(frames: Iterator[Tensor]) -> Iterator[tuple[int, Tensor]]:
    pairs = ((frame, _thumbnail(frame)) for frame in frames)
    ahead, shot = deque(islice(pairs, FLASH)), 0
    behind: deque[Tensor] = deque(maxlen=FLASH + 1)
    for pair in chain(pairs, [None] * len(ahead)):
        ahead.extend([pair] if pair else [])
        across = product(reversed(behind), map(itemgetter(1), ahead))
        if behind and all(difference(*x) > UNLIKE for x in across):
            shot += 1
            behind.clear()
        frame, thumbnail = ahead.popleft()
        behind.append(thumbnail)
        yield shot, frame


def _thumbnail(frame: Tensor) -> Tensor:
    small = resize(frame[None], (_SIDE, _SIDE))[0].float().cpu()
    small = small - small.mean((1, 2), keepdim=True)
    return small / (small.norm() + 1e-6)


def difference(first: Tensor, second: Tensor) -> float:
    spectra = torch.fft.rfft2(torch.stack([first, second]), (2 * _SIDE,) * 2)
    return 1 - float(torch.fft.irfft2((spectra[0] * spectra[1].conj()).sum(0)).max())
