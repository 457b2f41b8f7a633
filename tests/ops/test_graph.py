import itertools

import numpy as np
import torch
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist

from tests.pictures import random
from torchsal.ops import graph


def exact(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


def test_diffusion_matrix_inverts_scipys_laplacian():
    grid, radius = 6, 2
    weights = exact(grid, grid, grid, grid)
    weights = weights + weights.permute(2, 3, 0, 1)
    links, leaks = torch.zeros(1, 5, 5, grid, grid).double(), exact(1, 1, grid, grid, seed=1)
    for y, x, v, u in itertools.product(range(grid), repeat=4):
        if max(abs(v - y), abs(u - x)) <= radius:
            links[0, radius + v - y, radius + u - x, y, x] = weights[y, x, v, u]
        else:
            weights[y, x, v, u] = 0
    system = laplacian(weights.reshape(grid**2, -1).numpy()) + np.diag(leaks.flatten())
    np.testing.assert_allclose(graph.diffusion_matrix(links, leaks)[0], np.linalg.inv(system))


def test_likeness_is_a_gaussian_of_scipys_distances():
    points = exact(1, 5, 30) - 0.5
    expected = np.exp(-cdist(points[0].T, points[0].T, "sqeuclidean"))
    np.testing.assert_allclose(graph.likeness(points)[0], expected)
