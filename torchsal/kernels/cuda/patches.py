"""Cutting and centring patches in one launch."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_PATCHES, _VALUES = 32, 128


@triton.jit(do_not_specialize=["channels", "height", "width", "size"])
def _centered_patches(
    planes: tl.tensor,
    out: tl.tensor,
    channels: int,
    height: int,
    width: int,
    size: int,
    PATCHES: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    columns, values = width // size, channels * size * size
    length, blocks = height // size * columns, tl.cdiv(values, VALUES)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    i = tl.program_id(0) % blocks * VALUES + tl.arange(0, VALUES)[None, :]
    planes += image * channels * height * width
    planes += (i // (size * size) * height + i // size % size) * width + i % size
    out += image * length * values + i
    sums, mean = tl.zeros((PATCHES, VALUES), tl.float32), 0.0
    for writing in tl.static_range(2):
        for first in range(0, length, PATCHES):
            j = first + tl.arange(0, PATCHES)[:, None]
            inside = (j < length) & (i < values)
            tile = tl.load(planes + (j // columns * width + j % columns) * size, inside, 0.0)
            if writing:
                tl.store(out + j * values, tile - mean, inside)
            else:
                sums += tile
        mean = tl.sum(sums, 0)[None, :] / length


def centered_patches(planes: Tensor, size: int) -> Tensor:
    batch, channels, height, width = planes.shape
    out = planes.new_empty(batch, (height // size) * (width // size), channels * size * size)
    grid = (batch * triton.cdiv(out.shape[2], _VALUES),)
    _centered_patches[grid](
        planes.contiguous(), out, channels, height, width, size, _PATCHES, _VALUES, num_warps=8
    )
    return out


TRIALS = {centered_patches: lambda device: (noise(device, 2, 3, 45, 50), 7)}
