"""Mean-shift filtering, a pixel to a thread."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from torchsal.kernels.cuda.trials import noise

_BLOCK = 32  # one warp, since a program lasts as long as its slowest pixel
_WIDEST = 16  # a window's row is unrolled


@triton.jit(do_not_specialize=["height", "width", "max_steps"])
def _climb(
    padded: tl.tensor,
    modes: tl.tensor,
    height: int,
    width: int,
    color_limit: float,
    settled: float,
    max_steps: int,
    RADIUS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    area, pitch = tl.cast(height, tl.int64) * width, tl.cast(width, tl.int64) + 2 * RADIUS
    plane = pitch * (height + 2 * RADIUS)
    pixel = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    moving = pixel < area
    row, column = tl.where(moving, pixel // width, 0), pixel % width
    start = padded + (row + RADIUS) * pitch + column + RADIUS
    y, x = row.to(tl.float32), column.to(tl.float32)
    c0, c1, c2 = tl.load(start), tl.load(start + plane), tl.load(start + 2 * plane)
    steps = 0
    while (steps < max_steps) & (tl.max(moving.to(tl.int32)) > 0):
        # A mean of positions lies in the image but for rounding, so every window is in the padding.
        top = tl.minimum(y.to(tl.int32), height - 1) + 1
        left = tl.minimum(x.to(tl.int32), width - 1) + 1
        window = padded + top * pitch + left
        first_y, first_x = (top - RADIUS).to(tl.float32) - y, (left - RADIUS).to(tl.float32) - x
        count = tl.zeros((BLOCK,), tl.float32)
        sum_y, sum_x, sum_0, sum_1, sum_2 = count, count, count, count, count
        for i in range(2 * RADIUS):
            dy = first_y + i
            for j in tl.static_range(2 * RADIUS):
                dx = first_x + j
                d0 = tl.load(window + j) - c0
                d1 = tl.load(window + plane + j) - c1
                d2 = tl.load(window + 2 * plane + j) - c2
                near = dy * dy + dx * dx < RADIUS * RADIUS
                weight = (near & (d0 * d0 + d1 * d1 + d2 * d2 < color_limit)).to(tl.float32)
                count += weight
                sum_y += weight * dy
                sum_x += weight * dx
                sum_0 += weight * d0
                sum_1 += weight * d1
                sum_2 += weight * d2
            window += pitch
        scale = tl.where(moving, 1 / tl.maximum(count, 1.0), 0.0)
        y, x = tl.maximum(y + sum_y * scale, 0.0), tl.maximum(x + sum_x * scale, 0.0)
        c0, c1, c2 = c0 + sum_0 * scale, c1 + sum_1 * scale, c2 + sum_2 * scale
        moved = (sum_y * sum_y + sum_x * sum_x) / (RADIUS * RADIUS)
        recolored = (sum_0 * sum_0 + sum_1 * sum_1 + sum_2 * sum_2) / color_limit
        moving = moving & ((moved + recolored) * scale * scale >= settled)
        steps += 1
    tl.store(modes + pixel, c0, pixel < area)
    tl.store(modes + area + pixel, c1, pixel < area)
    tl.store(modes + 2 * area + pixel, c2, pixel < area)


def mean_shift_filter(
    image: Tensor, spatial_radius: int, color_radius: float, settled: float, max_steps: int
) -> Tensor:
    if spatial_radius > _WIDEST:
        return NotImplemented
    _, height, width = image.shape
    padded = pad(image, (spatial_radius,) * 4, value=1e6).contiguous()  # a colour in no window
    modes = image.new_empty(image.shape)
    settings = float(color_radius**2), float(settled), max_steps, spatial_radius, _BLOCK
    programs = triton.cdiv(height * width, _BLOCK)
    _climb[(programs,)](padded, modes, height, width, *settings, num_warps=1)
    return modes


def _trial(device: str) -> tuple[Tensor | float, ...]:
    # Two far colours, and windows that hold the whole image: no pixel is on the edge of one.
    is_light = noise(device, 1, 4, 5) > 0.5
    return torch.where(is_light, 60, 20) + noise(device, 3, 4, 5), 7, 10.0, 0.01, 100


TRIALS = {mean_shift_filter: _trial}
