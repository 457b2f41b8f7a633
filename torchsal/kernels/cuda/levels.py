"""Maps as 256 levels, in one pass to survey them and one to round."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise
from torchsal.kernels.scoring import ON_A_LEVEL

_BLOCK = 1024
_PARTS = 16  # programs that survey one plane


@triton.jit(do_not_specialize=["pixels"])
def _survey(
    maps: tl.tensor, found: tl.tensor, pixels: int, PARTS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """A part's least and greatest value, and the furthest that any is from a level."""
    plane, part = tl.program_id(0).to(tl.int64), tl.program_id(1)
    maps += plane * pixels
    low = tl.load(maps) + tl.zeros((BLOCK,), tl.float32)
    high, rounding = low, tl.zeros((BLOCK,), tl.float32)
    for first in range(part * BLOCK, pixels, PARTS * BLOCK):
        values = tl.load(maps + tl.minimum(first + tl.arange(0, BLOCK), pixels - 1))
        shifted = 255 * values + 0.5
        low, high = tl.minimum(low, values), tl.maximum(high, values)
        rounding = tl.maximum(rounding, tl.abs(shifted - tl.floor(shifted) - 0.5))
    found += plane * 3 * PARTS + part
    tl.store(found, tl.min(low))
    tl.store(found + PARTS, tl.max(high))
    tl.store(found + 2 * PARTS, tl.max(rounding))


@triton.jit(do_not_specialize=["pixels"])
def _round(
    maps: tl.tensor,
    found: tl.tensor,
    out: tl.tensor,
    pixels: int,
    tolerance: float,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    blocks = tl.cdiv(pixels, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    found += plane * 3 * PARTS + tl.arange(0, PARTS)
    low, high = tl.min(tl.load(found)), tl.max(tl.load(found + PARTS))
    fits = tl.max(tl.load(found + 2 * PARTS)) < tolerance
    stays = (fits & (low >= 0) & (high <= 1) & (255 * (high - low) > 0.5)) | (high == low)
    offset = tl.where(stays, low - tl.minimum(tl.maximum(low, 0.0), 1.0), low)
    values = tl.load(maps + plane * pixels + at, at < pixels, 0.0)
    values = tl.div_rn(values - offset, tl.where(stays, 1.0, high - low)) * 255
    # Adding 2^23 rounds to even, and leaves the level in the last bits.
    levels = (values + 8388608.0).to(tl.int32, bitcast=True)
    tl.store(out + plane * pixels + at, levels.to(tl.uint8), at < pixels)


def quantize(maps: Tensor) -> Tensor:
    maps, pixels, planes = maps.contiguous(), maps.shape[-2:].numel(), maps.shape[:-2].numel()
    found, out = maps.new_empty(planes, 3, _PARTS), maps.new_empty(maps.shape, dtype=torch.uint8)
    _survey[(planes, _PARTS)](maps, found, pixels, _PARTS, _BLOCK)
    programs = planes * triton.cdiv(pixels, _BLOCK)
    _round[(programs,)](
        maps, found, out, pixels, ON_A_LEVEL, _PARTS, _BLOCK, enable_fp_fusion=False
    )
    return out


TRIALS = {quantize: lambda device: (noise(device, 1, 32, 41),)}
