"""Two-dimensional wavelet sub-bands that stay aligned with the image."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from torchsal.ops.filters import Filter, separable_filter

Bands = Literal["approximation", "detail", "all"]
MOST_LEVELS = 12


class Level(NamedTuple):
    """The analysis filters of one level, with a low-pass gain of 1."""

    low: Filter
    high: Filter
    stride: int


@cache
def filter_bank(wavelet: str, levels: int, decimated: bool = False) -> tuple[Level, ...]:
    """The levels of a discrete wavelet that PyWavelets names.

    Each filter starts where its whole cascade is centred: the low-pass on its first moment, the
    high-pass on its energy. The centre is the pixel, or the middle of a decimated band's cell.
    """
    import pywt

    if wavelet not in pywt.wavelist(kind="discrete"):
        raise ValueError(f"wavelet must be a discrete wavelet of PyWavelets, got {wavelet!r}")
    low, high = (
        np.array(taps[::-1]) / np.sqrt(2) for taps in pywt.Wavelet(wavelet).filter_bank[:2]
    )
    bank, response, origin = [], np.ones(1), 0
    for level in range(levels):
        spacing = 2**level
        step, target = (spacing, spacing - 0.5) if decimated else (1, 0.0)
        smooth, rough = (_cascade(response, taps, spacing) for taps in (low, high))
        filters = []
        for taps, weights in ((low, smooth), (high, rough**2)):
            center = origin + np.average(np.arange(len(weights)), weights=weights)
            start = int(np.floor((target - center) / step + 0.5 + 1e-6))
            filters.append(Filter(tuple(taps.tolist()), start, spacing // step))
        bank.append(Level(filters[0], filters[1], 2 if decimated else 1))
        response, origin = smooth, origin + filters[0].start * step
    return tuple(bank)


def _cascade(response: np.ndarray, taps: np.ndarray, spacing: int) -> np.ndarray:
    """The impulse response of `response` followed by `taps` that lie `spacing` apart."""
    combined = np.zeros(len(response) + (len(taps) - 1) * spacing)
    for k, tap in enumerate(taps):
        combined[k * spacing :][: len(response)] += tap * response
    return combined


def wavelet_bands(
    planes: Tensor, bank: tuple[Level, ...], bands: Bands = "all"
) -> Iterator[Tensor]:
    """Sub-bands of (..., H, W) planes with mirrored borders, from the finest level on.

    Each level gives its approximation, then its horizontal, vertical and diagonal details.
    """
    for low, high, stride in bank:
        details = [] if bands == "approximation" else [(high, low), (low, high), (high, high)]
        approximation, *others = [
            separable_filter(planes, *pair, "reflect")[..., ::stride, ::stride]
            for pair in [(low, low), *details]
        ]
        if bands != "detail":
            yield approximation
        yield from others
        planes = approximation
