"""The tests for backdrops that every image takes. They read little of an ordinary photograph."""

import numpy as np
import torch
from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels import backdrops as limits
from torchsal.kernels.cpu.runtime import array, inline, jit, parallel


@inline
def _differs(image: ndarray, y: int, x: int) -> np.bool_:
    most = float32(0)
    for channel in range(3):
        most = max(most, abs(image[channel, y, x] - image[channel, 0, 0]))
    return most >= float32(limits.FLAT)


@jit
def _margins(images: ndarray, out: ndarray) -> None:
    """`out[image, axis, end]`: its blank lines and one more, if both ends have any; else 0."""
    side = images.shape[3]
    for job in range(2 * len(images)):
        image, index, axis = images[job // 2], job // 2, job % 2
        for end in range(2):
            at = 0
            while at < side * side:
                line, along = side - 1 - at // side if end else at // side, at % side
                if _differs(image, along if axis else line, line if axis else along):
                    break
                at += 1
            if at < side:
                out[index, axis, 0] = out[index, axis, 1] = 0
                break
            out[index, axis, end] = min(at // side + 1, (side - 1) // 2)


@jit
def _is_picture(image: ndarray, top: int, bottom: int, left: int, right: int) -> bool:
    side, cell = image.shape[2], image.shape[2] // limits.BLOCKS
    if (bottom - top) * (right - left) < limits.LEAST_PICTURE * side**2:
        return False
    edge = differing = 0
    for y in range(top, bottom):
        for x in range(left, right):
            if (top and y in (top, bottom - 1)) or (left and x in (left, right - 1)):
                edge += 1
                differing += int(_differs(image, y, x))
    if differing <= limits.FRAME_EDGE * edge:
        return False
    for plane in image:
        low, high = 1.0, 0.0
        for row in range(-(-top // cell), bottom // cell):
            for column in range(-(-left // cell), right // cell):
                mean = 0.0
                for y in range(row * cell, (row + 1) * cell):
                    for x in range(column * cell, (column + 1) * cell):
                        mean += plane[y, x] / cell**2
                low, high = min(low, mean), max(high, mean)
        if high - low > 2 * limits.FLAT:
            return True
    return False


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
            near += int(distance < limits.PLAIN**2)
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
            total, calm = float32(0), 0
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
                    calm += int(detail < most)
            mixed -= int(total <= most * limits.CELLS**2 or calm <= limits.LEAST_CALM)
            if mixed < limits.LEAST_MIXED:
                break
        out[image] = mixed >= limits.LEAST_MIXED


def picture_boxes(images: Tensor) -> Tensor:
    pixels, side, margins = array(images), images.shape[3], np.empty((len(images), 2, 2), np.int64)
    _margins(pixels, margins)
    boxes = np.zeros(margins.shape, float32)
    boxes[:, :, 1] = 1
    for index in set(margins.nonzero()[0]):
        box = np.abs(margins[index] - (0, side))
        if _is_picture(pixels[index], *box.flat):
            boxes[index] = box / side
    return torch.from_numpy(boxes)


def has_plain_border(lab: Tensor) -> Tensor:
    out, border = lab.new_empty(len(lab), dtype=torch.bool), limits.border(lab.shape[3], lab.device)
    _has_plain_border(array(lab.flatten(2)), array(border), array(out))
    return out


def is_cluttered(lab: Tensor, smooth: Tensor) -> Tensor:
    out, border = lab.new_empty(len(lab), dtype=torch.bool), limits.border(lab.shape[3], lab.device)
    parallel(_is_cluttered, len(lab), lab, smooth, border, out)
    return out
