"""A step of a pyramid that filters only the pixels that it keeps."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel
from torchsal.kernels.filter import Filter


@jit
def _halve(
    start: int, stop: int, planes: ndarray, taps: tuple[float, ...], margin: int, out: ndarray
) -> None:
    height, width = planes.shape[1:]
    line, weights = np.zeros(width + len(taps)), np.zeros(out.shape[2])
    inside = line[margin : margin + width]
    for x in range(len(weights)):
        for k in range(len(taps)):
            weights[x] += taps[k] * (0 <= 2 * x + k - margin < width)
    for item in range(start, stop):
        plane, y = divmod(item, out.shape[1])
        top, weight, target = 2 * y - margin, 0.0, out[plane, y]
        inside[:] = 0
        for row in range(max(top, 0), min(top + len(taps), height)):
            source, tap = planes[plane, row], taps[row - top]
            weight += tap
            for x in range(width):
                inside[x] += tap * source[x]
        for x in range(len(target)):
            total = 0.0
            for k in range(len(taps)):
                total += taps[k] * line[2 * x + k]
            target[x] = total / (weight * weights[x])


def halve(planes: Tensor, filter: Filter) -> Tensor:
    size = [max(side // 2, 1) for side in planes.shape[-2:]]
    flat = planes.reshape(-1, *planes.shape[-2:])
    out = planes.new_empty(len(flat), *size)
    parallel(_halve, len(flat) * size[0], flat, filter.taps, -filter.start, out)
    return out.view(*planes.shape[:-2], *size)
