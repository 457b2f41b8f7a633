"""Contrast with no matrix of pairs. One cell's weights serve a few planes at a time."""

import numpy as np
from numpy import float32, ndarray
from torch import Tensor

from torchsal.kernels.cpu.runtime import jit, parallel

_PLANES = 8


@jit
def _contrast(
    start: int,
    stop: int,
    grad: ndarray | None,
    planes: ndarray,
    down: ndarray,
    across: ndarray,
    out: ndarray,
) -> None:
    weights = np.empty((len(down), len(across)), float32)
    flat = weights.reshape(-1)
    for first in range(start, stop, _PLANES):
        for cell in range(len(flat)):
            y, x = divmod(cell, len(across))
            for row in range(len(down)):
                for column in range(len(across)):
                    weights[row, column] = down[y, row] * across[x, column]
            for plane in range(first, min(first + _PLANES, stop)):
                total = float32(0)
                for other in range(len(flat)):
                    step = planes[plane, cell] - planes[plane, other]
                    if grad is None:
                        total += abs(step) * flat[other]
                    else:
                        pull = flat[other] * (grad[plane, cell] + grad[plane, other])
                        total += pull if step > 0 else -pull if step < 0 else float32(0)
                out[plane, cell] = total


def _launch(grad: Tensor | None, planes: Tensor, down: Tensor, across: Tensor) -> Tensor:
    out = planes.new_empty(planes.shape)
    parallel(_contrast, len(planes), grad, planes.flatten(1), down, across, out.flatten(1))
    return out


def contrast(planes: Tensor, down: Tensor, across: Tensor) -> Tensor:
    return _launch(None, planes, down, across)


def contrast_gradient(grad: Tensor, planes: Tensor, down: Tensor, across: Tensor) -> Tensor:
    return _launch(grad.flatten(1), planes, down, across)
