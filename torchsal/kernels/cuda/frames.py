"""Finding the picture inside a frame, and moving between it and the whole image."""

import triton
import triton.language as tl
from torch import Tensor

from torchsal.kernels import backdrops as limits
from torchsal.kernels.cuda.trials import noise

_FLAT, _FRAME_EDGE = tl.constexpr(limits.FLAT), tl.constexpr(limits.FRAME_EDGE)
_LEAST_PICTURE, _BLOCKS = tl.constexpr(limits.LEAST_PICTURE), tl.constexpr(limits.BLOCKS)
_BLOCK = 512


@triton.jit
def _differs(image: tl.tensor, at: tl.tensor, wanted: tl.tensor, SIDE: tl.constexpr) -> tl.tensor:
    """How many of the `wanted` pixels differ from the first."""
    most = tl.zeros(at.shape, tl.float32)
    for channel in tl.static_range(3):
        plane = image + channel * SIDE * SIDE
        most = tl.maximum(most, tl.abs(tl.load(plane + at, wanted, 0.0) - tl.load(plane)))
    return tl.sum((wanted & (most >= _FLAT)).to(tl.int32))


@triton.jit
def _margin(image: tl.tensor, line: tl.tensor, step: tl.constexpr, SIDE: tl.constexpr) -> tl.tensor:
    """How many lines are blank from this one on, up to the middle."""
    wanted, blank = tl.arange(0, line.shape[0]) < SIDE, 0
    while (_differs(image, line + blank * step, wanted, SIDE) == 0) & (blank < SIDE // 2):
        blank += 1
    return blank


@triton.jit
def _inset(image: tl.tensor, line: tl.tensor, step: tl.constexpr, SIDE: tl.constexpr) -> tl.tuple:
    """Where the picture starts and ends, if both ends of the axis have a margin."""
    before = _margin(image, line, step, SIDE)
    after = _margin(image, line + (SIDE - 1) * step, -step, SIDE)
    is_paired = (before > 0) & (after > 0)
    before = tl.where(is_paired, tl.minimum(before + 1, (SIDE - 1) // 2), 0)
    return before, SIDE - tl.where(is_paired, tl.minimum(after + 1, (SIDE - 1) // 2), 0)


@triton.jit
def _picture_boxes(
    images: tl.tensor, out: tl.tensor, SIDE: tl.constexpr, LINE: tl.constexpr
) -> None:
    """A program takes an image, and reads only its border unless that has margins."""
    image, i = images + tl.program_id(0).to(tl.int64) * 3 * SIDE * SIDE, tl.arange(0, LINE)
    top, bottom = _inset(image, i, SIDE, SIDE)
    left, right = _inset(image, i * SIDE, 1, SIDE)
    is_framed = (top + left > 0) & ((bottom - top) * (right - left) >= _LEAST_PICTURE * SIDE * SIDE)
    if is_framed:
        corners = tl.minimum(top, 1)
        in_rows = (i >= left) & (i < right) & (top > 0)
        in_columns = (i >= top + corners) & (i < bottom - corners) & (left > 0)
        differing = _differs(image, top * SIDE + i, in_rows, SIDE)
        differing += _differs(image, (bottom - 1) * SIDE + i, in_rows, SIDE)
        differing += _differs(image, i * SIDE + left, in_columns, SIDE)
        differing += _differs(image, i * SIDE + right - 1, in_columns, SIDE)
        edge = 2 * tl.sum(in_rows.to(tl.int32) + in_columns.to(tl.int32))

        cell: tl.constexpr = SIDE // _BLOCKS
        channel, block = tl.arange(0, 4)[:, None], tl.arange(0, 256)[None, :]
        y, x = block // _BLOCKS * cell, block % _BLOCKS * cell
        inside = (
            (channel < 3) & (y >= top) & (y + cell <= bottom) & (x >= left) & (x + cell <= right)
        )
        means = tl.zeros((4, 256), tl.float32)
        for down in range(cell):
            for across in range(cell):
                source = image + (channel * SIDE + y + down) * SIDE + x + across
                means += tl.load(source, inside, 0.0) / (cell * cell)
        spread = tl.max(tl.max(means, 1) - tl.min(tl.where(inside, means, 1.0), 1))
        is_framed = (differing > edge * _FRAME_EDGE) & (spread > 2 * _FLAT)
    box = top, bottom, left, right
    for k in tl.static_range(4):
        share = tl.where(is_framed, box[k] / SIDE, k % 2 * 1.0)
        tl.store(out + tl.program_id(0) * 4 + k, share)


@triton.jit
def _source(at: tl.tensor, size: tl.tensor, box: tl.tensor, BACK: tl.constexpr) -> tl.tuple:
    """The pixel before each source, the share of the way to the next, and whether it is a map's."""
    first, end, middle = size * tl.load(box), size * tl.load(box + 1), at + 0.5
    scale = tl.load(box + 1) - tl.load(box)
    place = (middle - first) / scale if BACK else first + middle * scale
    place = tl.minimum(tl.maximum(place - 0.5, 0.0), size - 1.0)
    return place.to(tl.int32), place - tl.floor(place), (middle > first - 1) & (middle < end + 1)


@triton.jit
def _reframe(
    planes: tl.tensor,
    boxes: tl.tensor,
    out: tl.tensor,
    channels: int,
    height: int,
    width: int,
    BACK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    blocks = tl.cdiv(height * width, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    at = tl.minimum(tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK), height * width - 1)
    top, down, in_rows = _source(at // width, height, boxes + plane // channels * 4, BACK)
    left, across, in_columns = _source(at % width, width, boxes + plane // channels * 4 + 2, BACK)
    corner = planes + plane * height * width + top * width + left
    below, beside = tl.where(down > 0, width, 0), tl.where(across > 0, 1, 0)
    upper, lower = tl.load(corner), tl.load(corner + below)
    upper += across * (tl.load(corner + beside) - upper)
    lower += across * (tl.load(corner + below + beside) - lower)
    value = upper + down * (lower - upper)
    if BACK:
        value = tl.where(in_rows & in_columns, value, 0.0)
    tl.store(out + plane * height * width + at, value)


def picture_boxes(images: Tensor) -> Tensor:
    out, side = images.new_empty(len(images), 2, 2), images.shape[3]
    _picture_boxes[(len(images),)](images.contiguous(), out, side, triton.next_power_of_2(side))
    return out


def reframe(planes: Tensor, boxes: Tensor) -> Tensor:
    return _launch(planes, boxes, back=False)


def put_back(maps: Tensor, boxes: Tensor) -> Tensor:
    return _launch(maps, boxes, back=True)


def _launch(planes: Tensor, boxes: Tensor, back: bool) -> Tensor:
    (count, channels, height, width), out = planes.shape, planes.new_empty(planes.shape)
    grid = (count * channels * triton.cdiv(height * width, _BLOCK),)
    inputs = planes.contiguous(), boxes.contiguous()
    _reframe[grid](*inputs, out, channels, height, width, back, _BLOCK)
    return out


def _boxes_trial(device: str) -> tuple[Tensor]:
    images = noise(device, 2, 3, 24, 24)
    images[0, :, :2] = images[0, :, -1:] = 0
    return (images,)


def _trial(device: str) -> tuple[Tensor, Tensor]:
    return noise(device, 2, 1, 9, 9), (0.3 * noise(device, 2, 2, 2) + 0.2).cumsum(2)


TRIALS = {picture_boxes: _boxes_trial, reframe: _trial, put_back: _trial}
