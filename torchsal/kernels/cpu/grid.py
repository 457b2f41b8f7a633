"""Where links lead on a flattened square grid."""

import numpy as np
from numpy import ndarray

from torchsal.kernels.cpu.runtime import inline


@inline
def step_of(links: ndarray, k: int) -> int:
    """How many nodes further on row `k` of (W², N) links leads. One that would leave the grid's
    side lands in another row, but is zero."""
    window, grid = int(np.sqrt(links.shape[0])), int(np.sqrt(links.shape[1]))
    return (k // window - window // 2) * grid + k % window - window // 2
