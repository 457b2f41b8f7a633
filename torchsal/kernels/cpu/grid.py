"""Where row `k` of (W², N) links leads, on the flattened square grid of their nodes."""

import numpy as np
from numpy import ndarray

from torchsal.kernels.cpu.runtime import inline


@inline
def step_of(links: ndarray, k: int) -> int:
    """How many nodes further on."""
    window, grid = int(np.sqrt(links.shape[0])), int(np.sqrt(links.shape[1]))
    return (k // window - window // 2) * grid + k % window - window // 2


@inline
def mark_unwrapped(links: ndarray, k: int, out: ndarray) -> None:
    """0 for the nodes whose step leaves the grid's side, and so lands in another row; else 1."""
    window, grid = int(np.sqrt(links.shape[0])), int(np.sqrt(links.shape[1]))
    out.fill(1)
    for column in range(grid):
        if not 0 <= column + k % window - window // 2 < grid:
            for row in range(grid):
                out[row * grid + column] = 0
