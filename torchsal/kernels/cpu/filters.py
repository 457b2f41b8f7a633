"""A separable filter in one pass, with no padded copy."""

from functools import lru_cache

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.rows import mix_rows
from torchsal.kernels.cpu.runtime import array, jit, parallel
from torchsal.kernels.filter import Border, Filter
from torchsal.kernels.memory import new_floats

# Where each position of the padded axis takes its value from (-1 for a zero), the taps, their
# dilation, and the padding before the first pixel.
Padding = tuple[ndarray, ndarray, int, int]


@jit
def _separable_filter(
    start: int, stop: int, planes: ndarray, down: Padding, along: Padding, out: ndarray
) -> None:
    (rows, vertical, row_step, _), (columns, horizontal, column_step, margin) = down, along
    height, width = planes.shape[-2:]
    pixels, results, line = planes.reshape(-1), out.reshape(-1), np.empty(len(columns), float32)
    starts, weights = np.empty(len(vertical), np.int64), np.empty(len(vertical), float32)
    shifts = np.empty(len(horizontal), np.int64)
    for k in range(len(shifts)):
        shifts[k] = k * column_step
    y = start % height
    for item in range(start, stop):
        for k in range(len(vertical)):
            source = rows[y + k * row_step]
            starts[k] = (item - y + max(source, 0)) * width
            weights[k] = vertical[k] if source >= 0 else 0
        mix_rows(pixels, starts, weights, line, margin, width)
        for edge in range(len(line) - width):
            at = edge if edge < margin else edge + width
            line[at] = line[margin + columns[at]] if columns[at] >= 0 else 0
        mix_rows(line, shifts, horizontal, results, item * width, width)
        y = y + 1 if y + 1 < height else 0


@lru_cache(256)
def _padding(size: int, filter: Filter, border: Border) -> Padding | None:
    if (sources := filter.sources(size, border)) is None:
        return None
    return sources, np.array(filter.taps, float32), filter.dilation, -filter.start


def separable_filter(
    planes: Tensor, vertical: Filter, horizontal: Filter, border: Border
) -> Tensor:
    *_, height, width = shape = planes.shape
    down, along = _padding(height, vertical, border), _padding(width, horizontal, border)
    if down is None or along is None:
        return NotImplemented
    out = new_floats(*shape)
    flat, flat_out = (array(x).reshape(-1, height, width) for x in (planes, out))
    parallel(_separable_filter, len(flat) * height, flat, down, along, flat_out)
    return out
