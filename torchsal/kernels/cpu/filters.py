"""A separable filter in one pass, with no padded copy."""

from functools import lru_cache

import numpy as np
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel
from torchsal.kernels.filter import Border, Filter


@jit
def _separable_filter(
    start: int,
    stop: int,
    planes: ndarray,
    rows: ndarray,
    vertical: ndarray,
    vertical_dilation: int,
    columns: ndarray,
    horizontal: ndarray,
    horizontal_dilation: int,
    margin: int,
    out: ndarray,
) -> None:
    height, width = planes.shape[1:]
    line = np.empty(len(columns), float32)
    inner = line[margin : margin + width]
    for item in range(start, stop):
        plane, y = divmod(item, height)
        line[:] = 0
        for k in range(len(vertical)):
            tap, source = vertical[k], rows[y + k * vertical_dilation]
            if source >= 0:
                for x in range(width):
                    inner[x] += tap * planes[plane, source, x]
        for edge in range(len(line) - width):
            at = edge if edge < margin else edge + width
            if columns[at] >= 0:
                line[at] = inner[columns[at]]
        for k in range(len(horizontal)):
            tap, shift = horizontal[k], uint64(k * horizontal_dilation)
            for x in range(width):
                so_far = out[plane, y, x] if k else float32(0)
                out[plane, y, x] = so_far + tap * line[uint64(x) + shift]


@lru_cache(256)
def _sources(size: int, filter: Filter, border: Border) -> ndarray:
    """Where each position of the padded axis takes its value from; -1 for a zero."""
    widths, index = (-filter.start, filter.start + filter.span), np.arange(size)
    if border == "zeros":
        return np.pad(index, widths, constant_values=-1)
    return np.pad(index, widths, "edge" if border == "replicate" else border)


def separable_filter(
    planes: Tensor, vertical: Filter, horizontal: Filter, border: Border
) -> Tensor:
    if not all(-filter.span <= filter.start <= 0 for filter in (vertical, horizontal)):
        return NotImplemented
    height, width = planes.shape[-2:]
    flat = planes.reshape(-1, height, width)
    out = flat.new_empty(flat.shape)
    down = _sources(height, vertical, border), np.array(vertical.taps, float32), vertical.dilation
    along = (
        _sources(width, horizontal, border),
        np.array(horizontal.taps, float32),
        horizontal.dilation,
    )
    parallel(_separable_filter, len(flat) * height, flat, *down, *along, -horizontal.start, out)
    return out.view(planes.shape)
