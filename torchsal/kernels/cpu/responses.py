"""The scores of `aim` and `sun` from their filters' responses, with no planes in between."""

import numpy as np
from numpy import float32, int32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.elementary import exp
from torchsal.kernels.cpu.runtime import inline, jit, parallel


@inline
def _log(x: float32) -> float32:
    """ln x to 1e-6, for a positive and normal x."""
    exponent = int32(float32(x).view(int32) - 0x3F3504F3) >> 23  # leaves x in [√½, √2)
    x = int32(float32(x).view(int32) - (exponent << 23)).view(float32)
    t = (x - float32(1)) / (x + float32(1))
    series = (float32(0.4122) * t * t + float32(0.66655)) * t * t + float32(2.0000002)
    return float32(int32(exponent)) * float32(0.69314718) + t * series


@jit
def _power_sum(
    start: int, stop: int, responses: ndarray, powers: ndarray, least: float32, out: ndarray
) -> None:
    for image in range(start, stop):
        total = out[image]
        for k in range(len(powers)):
            values, power = responses[image, k], powers[k]
            for i in range(len(total)):
                size = abs(values[i])
                total[i] += exp(_log(size if size > least else least) * power)


@jit
def _self_information(
    start: int, stop: int, planes: ndarray, bins: int, least: float32, out: ndarray
) -> None:
    places, table = np.empty(planes.shape[2], np.uint16), np.empty(bins, float32)
    counts = np.empty(bins, np.int64)
    for image in range(start, stop):
        total = out[image]
        for k in range(planes.shape[1]):
            values = planes[image, k]
            for i in range(len(values)):
                place = np.rint(values[i] * float32(bins - 1))
                places[i] = int32(place if 0 < place < bins else 0)
            counts[:] = 0
            for place in places:
                counts[place] += 1
            for n in range(bins):
                table[n] = -np.log(counts[n] / len(values) + least)
            for i in range(len(values)):
                total[i] += table[places[i]]


def power_sum(responses: Tensor, powers: Tensor, least: float) -> Tensor:
    out = responses.new_zeros(len(responses), 1, *responses.shape[2:])
    arguments = responses.flatten(2), powers, float32(least), out.flatten(1)
    parallel(_power_sum, len(out), *arguments)
    return out


def self_information(planes: Tensor, bins: int, least: float) -> Tensor:
    out = planes.new_zeros(len(planes), 1, *planes.shape[2:])
    parallel(_self_information, len(out), planes.flatten(2), bins, float32(least), out.flatten(1))
    return out
