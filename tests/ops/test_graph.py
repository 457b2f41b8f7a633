import itertools

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist

from tests.kernels.cases.figure import CPU_CASES
from tests.pictures import random
from torchsal.ops import graph
from torchsal.ops.dispatch import BACKWARDS, BINDINGS

GRID = 6


def exact(*shape, seed=0):
    return random(*shape, seed=seed, dtype=torch.float64)


def dense(links):
    """The (N, N) weights of one image's links in a window of 5."""
    weights = links.new_zeros(GRID, GRID, GRID, GRID)
    for y, x, v, u in itertools.product(range(GRID), repeat=4):
        if max(abs(v - y), abs(u - x)) <= 2:
            weights[y, x, v, u] = links[0, 5 * (2 + v - y) + 2 + u - x, GRID * y + x]
    return weights.view(GRID**2, -1).numpy()


@pytest.fixture
def nodes():
    return (
        exact(1, 2, GRID**2) / 3,
        exact(1, 4, GRID**2, seed=1),
        0.1 + exact(1, 1, GRID**2, seed=2),
    )


def test_links_follow_the_manuals_formula(nodes):
    positions, surface, areas = (x[0].T.numpy() for x in nodes)
    cells = np.argwhere(np.ones((GRID, GRID)))
    continuity = np.exp(-np.sqrt(cdist(surface, surface, "sqeuclidean") + 1e-4)) + 0.01
    weights = np.sqrt(areas * areas.T) * continuity
    weights /= (1 + (GRID * cdist(positions, positions)) ** 2) ** 3
    weights *= np.isin(cdist(cells, cells, "chebyshev"), (1, 2))
    expected = weights / np.outer(weights.sum(1), weights.sum(1)) ** 0.25
    np.testing.assert_allclose(dense(graph.link(*nodes, 0.01, 5)), expected)


def test_diffusion_solves_with_scipys_laplacian(nodes):
    links, leaks, targets = graph.link(*nodes, 0.01, 5), 0.01 * nodes[2], exact(1, 3, GRID**2)
    system = laplacian(dense(links)) + np.diag(leaks.flatten())
    inverse = graph.diffusion_matrix(links, leaks)
    np.testing.assert_allclose(inverse[0], np.linalg.inv(system))
    expected = np.linalg.solve(system, (leaks * targets)[0].T.numpy()).T
    np.testing.assert_allclose(graph.diffuse(targets, links, leaks, inverse)[0], expected)


def test_diffusion_has_two_derivatives_though_its_matrix_is_detached(nodes):
    def levels(surface, areas, targets):
        links, leaks = graph.link(nodes[0], surface, areas, 0.01, 5), 0.01 * areas
        inverse = graph.diffusion_matrix(links.detach(), leaks.detach())
        return graph.diffuse(targets, links, leaks, inverse)

    inputs = [x.requires_grad_() for x in (*nodes[1:], exact(1, 2, GRID**2))]
    assert torch.autograd.gradcheck(levels, inputs, fast_mode=True, atol=1e-8)
    assert torch.autograd.gradgradcheck(levels, inputs, fast_mode=True, atol=1e-8)


@pytest.mark.parametrize("name", ["weighted-sums", "diffuse"])
def test_the_formula_for_devices_without_a_backward_kernel_agrees_with_autograd(name):
    op, make_arguments, *_ = CPU_CASES[name]
    backward, arguments = BACKWARDS[op][0], [x.double() for x in make_arguments()]
    result = op(*arguments)
    given = exact(*result.shape), *[result] * backward.uses_result, *arguments
    expected = backward.of(BINDINGS[op].definition)(*given)
    for got, wanted in zip(backward.formula(*given), expected, strict=True):
        assert (got - wanted).abs().max() < 1e-4 * wanted.abs().max()


def test_a_figure_severs_the_links_that_leave_it(nodes):
    links, inside = graph.link(*nodes, 0.01, 5), exact(GRID**2) > 0.6
    expected = dense(links)[inside][:, ~inside].sum()
    np.testing.assert_allclose(graph.severed(links, inside.double()[None, None]).item(), expected)


def test_likeness_is_a_gaussian_of_scipys_distances():
    points = exact(1, 5, 30) - 0.5
    expected = np.exp(-cdist(points[0].T, points[0].T, "sqeuclidean"))
    np.testing.assert_allclose(graph.likeness(points)[0], expected)
