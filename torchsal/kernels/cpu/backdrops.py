"""The tests for backdrops that every image takes. They read little of an ordinary photograph."""

import numpy as np
import torch
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels import backdrops as limits
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel


@inline
def _differs(image: ndarray, y: int, x: int) -> bool:
    most = float32(0)
    for channel in range(3):
        most = max(most, abs(image[channel, y, x] - image[channel, 0, 0]))
    return most >= float32(limits.FLAT)


@inline
def _span(image: ndarray, axis: int) -> tuple[int, int]:
    """Where the picture starts and ends, if both ends of this axis have a margin."""
    side, first, end = image.shape[2], 0, 0
    for from_end in range(2):
        at = 0
        while at < side * side:
            line, along = divmod(at, side)
            line = side - 1 - line if from_end else line
            if _differs(image, along if axis else line, line if axis else along):
                break
            at += 1
        if at < side:
            return 0, side
        first, end = end, min(at // side + 1, (side - 1) // 2)
    return first, side - end


@jit
def _picture_boxes(images: ndarray, out: ndarray) -> None:
    side, cell = images.shape[3], images.shape[3] // limits.BLOCKS
    for index, image in enumerate(images):
        (top, bottom), (left, right) = _span(image, 0), _span(image, 1)
        out[index, :, 0], out[index, :, 1] = 0, 1
        if top + left == 0 or (bottom - top) * (right - left) < limits.LEAST_PICTURE * side**2:
            continue
        edge = differing = 0
        for y in range(top, bottom):
            for x in range(left, right):
                if (top and y in (top, bottom - 1)) or (left and x in (left, right - 1)):
                    edge += 1
                    differing += _differs(image, y, x)
        spread = 0.0
        for plane in image:
            low, high = 1.0, 0.0
            for row in range(-(-top // cell), bottom // cell):
                for column in range(-(-left // cell), right // cell):
                    mean = 0.0
                    for at in range(cell * cell):
                        mean += plane[row * cell + at // cell, column * cell + at % cell] / cell**2
                    low, high = min(low, mean), max(high, mean)
            spread = max(spread, high - low)
        if differing > limits.FRAME_EDGE * edge and spread > 2 * limits.FLAT:
            out[index, 0, 0], out[index, 0, 1] = top / side, bottom / side
            out[index, 1, 0], out[index, 1, 1] = left / side, right / side


@inline
def _median(values: ndarray) -> float32:
    """The greatest value with at most half of them below it."""
    low, high = float32(-np.inf), float32(np.inf)
    for value in values:
        if low < value < high:
            below = np.int32(0)
            for at in range(len(values)):
                below = np.int32(below + np.int32(values[at] < value))
            low, high = (value, high) if below <= len(values) // 2 else (low, value)
    return low


@jit
def _has_plain_border(lab: ndarray, border: ndarray, out: ndarray) -> None:
    values, distances = np.empty(len(border), float32), np.empty(len(border), float32)
    for image in range(len(lab)):
        distances.fill(0)
        for channel in range(3):
            for at in range(len(border)):
                values[at] = lab[image, channel, border[at]]
            median = _median(values)
            for at in range(len(border)):
                distances[at] += (values[at] - median) ** 2
        near = 0
        for distance in distances:
            near += distance < limits.PLAIN**2
        out[image] = near >= limits.PLAIN_BORDER * len(border)


@jit
def _is_cluttered(
    start: int, stop: int, lab: ndarray, smooth: ndarray, border: ndarray, out: ndarray
) -> None:
    side = lab.shape[3]
    cell = side // (4 * limits.CELLS)
    values, columns = np.empty(len(border), float32), np.empty(side // 4, float32)
    for image in range(start, stop):
        sharp, soft = lab[image, 0].ravel(), smooth[image, 0].ravel()
        for at in range(len(border)):
            values[at] = abs(sharp[border[at]] - soft[border[at]])
        most, mixed = limits.BUSY * (_median(values) + limits.FAINT) * cell**2, 16
        for sixteenth in range(16):
            total, calm = 0.0, 0
            for row in range(limits.CELLS):
                columns.fill(0)
                top = (sixteenth // 4 * limits.CELLS + row) * cell
                for y in range(top, top + cell):
                    first = uint64(y * side + sixteenth % 4 * len(columns))
                    for x in range(uint64(len(columns))):
                        columns[x] += abs(sharp[first + x] - soft[first + x])
                for column in range(limits.CELLS):
                    detail = float32(0)
                    for x in range(uint64(column * cell), uint64((column + 1) * cell)):
                        detail += columns[x]
                    total += detail
                    calm += detail < most
            mixed -= total <= most * limits.CELLS**2 or calm <= limits.LEAST_CALM
            if mixed < limits.LEAST_MIXED:
                break
        out[image] = mixed >= limits.LEAST_MIXED


def picture_boxes(images: Tensor) -> Tensor:
    out = images.new_empty(len(images), 2, 2)
    _picture_boxes(array(images), array(out))
    return out


def has_plain_border(lab: Tensor) -> Tensor:
    out, border = lab.new_empty(len(lab), dtype=torch.bool), limits.border(lab.shape[3], lab.device)
    _has_plain_border(array(lab.flatten(2)), array(border), array(out))
    return out


def is_cluttered(lab: Tensor, smooth: Tensor) -> Tensor:
    out, border = lab.new_empty(len(lab), dtype=torch.bool), limits.border(lab.shape[3], lab.device)
    parallel(_is_cluttered, len(lab), lab, smooth, border, out)
    return out
