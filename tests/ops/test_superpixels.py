import numpy as np
import torch
from scipy.special import softmax

from tests.pictures import random
from torchsal.kernels.superpixels import CELL_STEP, COLOR_STEP, HOME_SHARE
from torchsal.ops import superpixels


def exact(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


def test_superpixels_match_a_loop_over_the_pixels():
    grid, cell = 4, 3
    planes, values = 20 * exact(1, 5, grid * cell, grid * cell), exact(1, 1, grid, grid, seed=2)
    centers = torch.cat([exact(1, 2, grid, grid) - 0.5, 20 * exact(1, 3, grid, grid, seed=1)], 1)
    steps = np.array([CELL_STEP] * 2 + [COLOR_STEP] * 3)
    totals, painted = np.zeros((8, grid, grid)), np.zeros(planes.shape[-2:])
    for y, x in np.ndindex(painted.shape):
        home = (y // cell, x // cell)
        near = [at for at in np.ndindex(grid, grid) if np.abs(np.subtract(at, home)).max() <= 1]
        offsets = (np.array([y, x]) + 0.5) / cell - (np.array(near) + 0.5)
        seen = np.array([[*offset, *planes[0, :, y, x]] for offset in offsets])
        differences = seen[:, :5] - np.array([centers[0, :, *at].numpy() for at in near])
        shares = (1 - HOME_SHARE) * softmax(-np.square(differences / steps).sum(1))
        shares[near.index(home)] += HOME_SHARE
        for at, share, point in zip(near, shares, seen, strict=True):
            totals[:, *at] += share * np.array([1, *point])
            painted[y, x] += share * values[0, 0, *at]

    means, areas = superpixels.pool(planes, centers)
    np.testing.assert_allclose(means[0], totals[1:] / totals[0], atol=1e-12)
    np.testing.assert_allclose(areas[0, 0], totals[0] / cell**2)
    np.testing.assert_allclose(superpixels.paint(planes, centers, values)[0, 0], painted)
