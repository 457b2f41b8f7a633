"""The range of each plane, and what is done with it."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_BLOCK = 1024


@triton.jit(do_not_specialize=["channels", "pixels"])
def _is_flat(
    images: tl.tensor, out: tl.tensor, channels: int, pixels: int, span: float, BLOCK: tl.constexpr
) -> None:
    """A picture is usually settled by its first block."""
    images += tl.program_id(0).to(tl.int64) * channels * pixels
    widest = 0.0
    for _ in range(channels):
        first, low, high = 0, float("inf"), float("-inf")
        while (first < pixels) & (widest <= span):
            values = tl.load(images + tl.minimum(first + tl.arange(0, BLOCK), pixels - 1))
            low = tl.minimum(low, tl.min(values.to(tl.float32)))
            high = tl.maximum(high, tl.max(values.to(tl.float32)))
            widest, first = tl.maximum(widest, high - low), first + BLOCK
        images += pixels
    tl.store(out + tl.program_id(0), widest <= span)


@triton.jit
def _stretch(
    maps: tl.tensor,
    lows: tl.tensor,
    highs: tl.tensor,
    out: tl.tensor,
    pixels: int,
    BLOCK: tl.constexpr,
) -> None:
    blocks = tl.cdiv(pixels, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    low = tl.load(lows + plane)
    extent = tl.load(highs + plane) - low
    values = tl.load(maps + plane * pixels + at, at < pixels, 0.0)
    # Rounded properly, so that the greatest value becomes exactly 1.
    values = tl.div_rn(values - low, tl.where(extent > 0, extent, 1.0))
    tl.store(out + plane * pixels + at, values, at < pixels)


def is_flat(images: Tensor, span: float) -> Tensor:
    batch, channels, height, width = images.shape
    out = images.new_empty(batch, 1, 1, 1, dtype=torch.bool)
    _is_flat[(batch,)](images.contiguous(), out, channels, height * width, span, 4 * _BLOCK)
    return out


def stretched(maps: Tensor, reuse: bool) -> Tensor:
    if not maps.is_floating_point():
        return NotImplemented
    maps, pixels = maps.contiguous(), maps.shape[-2:].numel()
    out = maps if reuse else torch.empty_like(maps)
    lows, highs = maps.view(-1, pixels).aminmax(dim=1)
    _stretch[(len(lows) * triton.cdiv(pixels, _BLOCK),)](maps, lows, highs, out, pixels, _BLOCK)
    return out


TRIALS = {
    is_flat: lambda device: (noise(device, 9, 1, 1, 2), 0.3),
    stretched: lambda device: (noise(device, 2, 1, 32, 41), False),
}
