"""Cutting and centring patches in one launch."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels.cuda.trials import noise

_PATCHES, _VALUES = 32, 128


@triton.jit(do_not_specialize=["channels", "height", "width", "size"])
def _centered_patches(
    planes: tl.tensor,
    patches: tl.tensor,
    channels: int,
    height: int,
    width: int,
    size: int,
    PATCHES: tl.constexpr,
    VALUES: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    """Backward, it centres the patches and stores them in the planes."""
    columns, values = width // size, channels * size * size
    length, blocks = height // size * columns, tl.cdiv(values, VALUES)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    i = tl.program_id(0) % blocks * VALUES + tl.arange(0, VALUES)[None, :]
    planes += image * channels * height * width
    planes += (i // (size * size) * height + i // size % size) * width + i % size
    patches += image * length * values + i
    sums, mean = tl.zeros((PATCHES, VALUES), tl.float32), 0.0
    for writing in tl.static_range(2):
        for first in range(0, length, PATCHES):
            j = first + tl.arange(0, PATCHES)[:, None]
            inside = (j < length) & (i < values)
            pixels, entries = (
                planes + (j // columns * width + j % columns) * size,
                patches + j * values,
            )
            tile = tl.load(entries if BACKWARD else pixels, inside, 0.0)
            if writing:
                tl.store(pixels if BACKWARD else entries, tile - mean, inside)
            else:
                sums += tile
        mean = tl.sum(sums, 0)[None, :] / length


def _launch(planes: Tensor, patches: Tensor, size: int, backward: bool) -> None:
    grid = (len(planes) * triton.cdiv(patches.shape[2], _VALUES),)
    settings = *planes.shape[1:], size, _PATCHES, _VALUES, backward
    _centered_patches[grid](planes, patches, *settings, num_warps=8)


def centered_patches(planes: Tensor, size: int) -> Tensor:
    batch, channels, height, width = planes.shape
    out = planes.new_empty(batch, (height // size) * (width // size), channels * size * size)
    _launch(planes.contiguous(), out, size, False)
    return out


def patches_backward(grad: Tensor, planes: Tensor, size: int) -> list[Tensor]:
    out = planes.new_zeros(planes.shape)
    _launch(out, grad.contiguous(), size, True)
    return [out]


def _trial(device: str) -> tuple[Tensor, int]:
    return noise(device, 2, 3, 45, 50), 7


TRIALS = {
    centered_patches: _trial,
    patches_backward: lambda device: (noise(device, 2, 42, 147), *_trial(device)),
}
