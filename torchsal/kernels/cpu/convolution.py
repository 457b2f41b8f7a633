"""Large filters through a Fourier transform down the columns alone, which leaves rows in vectors.

A strip of rows is transformed, each frequency is filtered along its row, and the strip transformed
back. All three steps are small matrices times rows. The frequencies lie halfway between the usual
ones, so that each has a cosine and a sine.
"""

import math

import numpy as np
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.cpu.runtime import inline, jit, parallel
from torchsal.kernels.cpu.vectors import WIDTH, load, scratch, spread, store_first


@inline
def _mix(
    weights: ndarray, source: ndarray, starts: ndarray, out: ndarray, gap: int, count: int
) -> None:
    """For each row of weights, a sum of the vectors at `starts`. The results lie `gap` apart."""
    last = len(weights) - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        ta = tb = tc = td = spread(0)
        for k in range(len(starts)):
            values = load(source, starts[k])
            ta, tb = ta + weights[a, k] * values, tb + weights[b, k] * values
            tc, td = tc + weights[c, k] * values, td + weights[d, k] * values
        store_first(out, a * gap, ta, count)
        store_first(out, b * gap, tb, count)
        store_first(out, c * gap, tc, count)
        store_first(out, d * gap, td, count)


@jit
def _correlate(
    start: int,
    stop: int,
    planes: ndarray,
    basis: ndarray,
    gains: ndarray,
    inverse: ndarray,
    out: ndarray,
) -> None:
    (channels, _, pitch), (filters, height, width) = planes.shape[1:], out.shape[1:]
    (step, length), side = inverse.shape, gains.shape[2] // (2 * channels)
    spectra = scratch(length * channels, pitch).ravel()  # by frequency, part and channel
    filtered = scratch(length * filters, WIDTH).ravel()  # by frequency, part and filter
    rows, parts = np.arange(length) * pitch, np.arange(length) * (filters * WIDTH)
    taps = np.arange(2 * channels * side) // side * pitch + np.arange(2 * channels * side) % side
    for item in range(start, stop):
        image, strip = divmod(item, -(-height // step))
        top, results = strip * step, out[image].ravel()
        for channel in range(channels):
            source = planes[image, channel, top:].ravel()
            for x in range(0, pitch, WIDTH):
                _mix(
                    basis, source[x:], rows, spectra[channel * pitch + x :], channels * pitch, WIDTH
                )
        for x in range(0, width, WIDTH):
            for frequency in range(len(gains)):
                source = spectra[2 * frequency * channels * pitch + x :]
                _mix(gains[frequency], source, taps, filtered[parts[2 * frequency] :], WIDTH, WIDTH)
            for k in range(filters):
                target = results[(k * height + top) * width + x :]
                _mix(
                    inverse[: height - top], filtered[k * WIDTH :], parts, target, width, width - x
                )


def correlate_bank(planes: Tensor, filters: Tensor) -> Tensor:
    side = filters.shape[-1]
    height, width = (length - side + 1 for length in planes.shape[-2:])
    strips = -(-height // (2 * side + 8))
    length = (-(-height // strips) + side) // 2 * 2
    step = length - side + 1
    basis = _basis(length)
    spectra = filters.numpy().swapaxes(2, 3) @ basis[:, :side].T
    cos, sin = spectra[..., 0::2], spectra[..., 1::2]
    gains = np.stack([np.stack([cos, sin], 1), np.stack([-sin, cos], 1)])
    gains = gains.reshape(2 * len(filters), -1, length // 2).transpose(2, 0, 1)
    matrices = [x.astype(np.float32, "C") for x in (basis, gains, basis.T[:step] * 2 / length)]
    # Whole strips, and whole vectors under every tap.
    pitch = (-(-width // WIDTH) + -(-(side - 1) // WIDTH)) * WIDTH
    padded = pad(planes, (0, pitch - planes.shape[-1], 0, -height % step))
    out = planes.new_empty(len(planes), len(filters), height, width)
    parallel(_correlate, len(planes) * -(-height // step), padded, *matrices, out)
    return out


def _basis(length: int) -> ndarray:
    """The cosine and then the sine of each frequency, as rows."""
    angles = np.outer(np.arange(length // 2) + 0.5, np.arange(length)) * (2 * math.pi / length)
    return np.stack([np.cos(angles), np.sin(angles)], 1).reshape(length, length)
