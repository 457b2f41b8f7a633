"""The weighted combination of sub-bands: each plane is measured, then added while in the cache."""

from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load, spread

_RUN = 128 * WIDTH  # values that float32 sums well


@inline
def _levels(values: ndarray) -> tuple[float32, float32, float32]:
    """The least, the mean and the greatest."""
    end, total = len(values) // WIDTH * WIDTH, 0.0
    lows = highs = spread(values[0])
    for first in range(0, end, _RUN):
        sums = spread(0)
        for at in range(first, min(first + _RUN, end), WIDTH):
            lanes = load(values, at)
            lows, highs, sums = min(lanes, lows), max(lanes, highs), sums + lanes
        total += sum(sums)
    low, high = min(lows), max(highs)
    for value in values[end:]:
        low, high, total = min(low, value), max(high, value), total + value
    return low, float32(total / len(values)), high


@jit
def _excess_sum(
    start: int, stop: int, scores: ndarray, weights: ndarray, least_range: float, out: ndarray
) -> None:
    pixels = scores.shape[2]
    for image in range(start // pixels, (stop - 1) // pixels + 1):
        first, last = max(start - image * pixels, 0), stop - image * pixels
        totals = out[image, first:last]
        for channel in range(scores.shape[1]):
            low, mean, high = _levels(scores[image, channel])
            gain = float32(weights[channel % len(weights)] / max(high - low, least_range) ** 2)
            values = scores[image, channel, first:last]
            for i in range(len(values)):
                so_far = totals[i] if channel else float32(0)
                totals[i] = so_far + gain * (values[i] - low) * max(values[i] - mean, float32(0))


@jit
def _excess_sum_backward(
    start: int,
    stop: int,
    grad: ndarray,
    scores: ndarray,
    weights: ndarray,
    least_range: float,
    out: ndarray,
) -> None:
    for item in range(start, stop):
        image, channel = divmod(item, scores.shape[1])
        values, given, slopes = scores[image, channel], grad[image], out[image, channel]
        low, mean, high = _levels(values)
        gain = float32(weights[channel % len(weights)] / max(high - low, least_range) ** 2)
        to_low = to_mean = result = lows = highs = float32(0)
        for i in range(len(values)):
            pull = gain * given[i] * float32(values[i] > mean)
            to_low -= pull * (values[i] - mean)
            to_mean -= pull * (values[i] - low)
            result += pull * (values[i] - low) * (values[i] - mean)
            lows, highs = lows + float32(values[i] == low), highs + float32(values[i] == high)
        to_range = float32(-2 * result / (high - low) if high - low >= least_range else 0)
        to_low, to_high = (to_low - to_range) / lows, to_range / highs
        to_mean /= float32(len(values))
        for i in range(len(values)):
            value = values[i]
            slope = gain * given[i] * float32(value > mean) * ((value - low) + (value - mean))
            ends = to_low * float32(value == low) + to_high * float32(value == high)
            slopes[i] = slope + to_mean + ends


def excess_sum(scores: Tensor, weights: Tensor, least_range: float) -> Tensor:
    out = scores.new_empty(len(scores), 1, *scores.shape[2:])
    parallel(_excess_sum, out.numel(), scores.flatten(2), weights, least_range, out.flatten(1))
    return out


def excess_sum_backward(
    grad: Tensor, scores: Tensor, weights: Tensor, least_range: float
) -> list[Tensor]:
    out = scores.new_empty(scores.shape)
    arguments = grad.flatten(1), scores.flatten(2), weights, least_range, out.flatten(2)
    parallel(_excess_sum_backward, scores.shape[:2].numel(), *arguments)
    return [out]
