"""Cutting and centring patches, one entry of them all at a time."""

from numpy import float32, ndarray, uint64
from torch import Tensor

from torchsal.kernels.cpu.runtime import inline, jit, parallel


@inline
def _mean(values: ndarray) -> float32:
    total = float32(0)
    for at in range(len(values)):
        total += values[at]
    return total / float32(len(values))


@jit
def _cut(start: int, stop: int, planes: ndarray, stride: uint64, out: ndarray) -> None:
    size, rows, columns = out.shape[2:]
    for job in range(start, stop):
        plane, y = divmod(job, size)
        for x in range(uint64(size)):
            for row in range(rows):
                line, results = planes[plane, y + row * int(stride)], out[plane, y, x, row]
                for column in range(uint64(columns)):
                    results[column] = line[x + column * stride]
            entries = out[plane, y, x].reshape(-1)
            mean = _mean(entries)
            for at in range(len(entries)):
                entries[at] -= mean


@jit
def _paste(start: int, stop: int, grad: ndarray, stride: uint64, out: ndarray) -> None:
    size, rows, columns = grad.shape[2:]
    for plane in range(start, stop):
        for y in range(size):
            for x in range(uint64(size)):
                mean = _mean(grad[plane, y, x].reshape(-1))
                for row in range(rows):
                    line, pulls = out[plane, y + row * int(stride)], grad[plane, y, x, row]
                    for column in range(uint64(columns)):
                        line[x + column * stride] += pulls[column] - mean


def _layout(planes: Tensor, size: int, stride: int) -> tuple[int, ...]:
    rows, columns = ((side - size) // stride + 1 for side in planes.shape[2:])
    return planes.shape[:2].numel(), size, size, rows, columns


def patch_columns(planes: Tensor, size: int, stride: int) -> Tensor:
    out = planes.new_empty(_layout(planes, size, stride))
    parallel(_cut, len(out) * size, planes.flatten(0, 1), uint64(stride), out)
    return out.view(len(planes), -1, out.shape[3:].numel())


def patch_columns_backward(grad: Tensor, planes: Tensor, size: int, stride: int) -> list[Tensor]:
    grad, out = grad.reshape(_layout(planes, size, stride)), planes.new_zeros(planes.shape)
    parallel(_paste, len(grad), grad, uint64(stride), out.flatten(0, 1))
    return [out]
