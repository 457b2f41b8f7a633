"""The weighted combination of a band's channels in one pass."""

from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel


@jit
def _excess_sum(start: int, stop: int, maps: ndarray, levels: ndarray, out: ndarray) -> None:
    for item in range(start, stop):
        image, y = divmod(item, maps.shape[2])
        for channel in range(maps.shape[1]):
            low, mean, gain = levels[image, channel, 0]
            for x in range(maps.shape[3]):
                value = maps[image, channel, y, x]
                so_far = out[image, 0, y, x] if channel else float32(0)
                out[image, 0, y, x] = so_far + gain * (value - low) * max(value - mean, float32(0))


def excess_sum(maps: Tensor, levels: Tensor) -> Tensor:
    batch, _, height, width = maps.shape
    out = maps.new_empty(batch, 1, height, width)
    parallel(_excess_sum, batch * height, maps, levels, out)
    return out
