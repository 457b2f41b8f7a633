"""The weighted combination of a band's channels in one pass."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_BLOCK = 1024


@triton.jit
def _excess_sum(
    maps: tl.tensor,
    levels: tl.tensor,
    out: tl.tensor,
    channels: int,
    pixels: int,
    BLOCK: tl.constexpr,
) -> None:
    blocks = tl.cdiv(pixels, BLOCK)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for channel in range(channels):
        plane = image * channels + channel
        values = tl.load(maps + plane * pixels + at, at < pixels, 0.0)
        low, mean = tl.load(levels + 3 * plane), tl.load(levels + 3 * plane + 1)
        total += tl.load(levels + 3 * plane + 2) * (values - low) * tl.maximum(values - mean, 0.0)
    tl.store(out + image * pixels + at, total, at < pixels)


def excess_sum(maps: Tensor, levels: Tensor) -> Tensor:
    batch, channels, height, width = maps.shape
    out = maps.new_empty(batch, 1, height, width)
    grid = (batch * triton.cdiv(height * width, _BLOCK),)
    _excess_sum[grid](maps.contiguous(), levels.contiguous(), out, channels, height * width, _BLOCK)
    return out


TRIALS = {excess_sum: lambda device: (noise(device, 2, 3, 32, 41), noise(device, 2, 3, 1, 3))}
