"""The ops of `object` on superpixels."""

import torch

from tests.pictures import random
from torchsal.detectors.figure import ON_COLOR
from torchsal.ops import descriptors, graph, hypotheses


def _centers(grid, contrast):
    centers = torch.cat(
        [random(2, 2, grid, grid) - 0.5, contrast * random(2, 7, grid, grid).cumsum(1)], 1
    )
    return centers, 0.5 + 9 * random(2, 7), 1.4, 4.6, 0.29


def _positions(grid):
    cells = torch.cartesian_prod(torch.arange(grid), torch.arange(grid)).T
    return (cells + random(2, 2, grid**2)) / grid - 0.5


def _areas(grid):
    areas = 0.05 + random(2, 1, grid**2, seed=1)
    return areas / areas.mean(2, keepdim=True)


def _nodes(grid, window):
    return _positions(grid), 3 * random(2, 5, grid**2, seed=2), _areas(grid), 1e-3, window


def _graph(grid, window):
    return graph.link(*_nodes(grid, window)), 0.007 * _areas(grid)


def _figures(grid, count, seed=4):
    return (9 * random(2, count, grid**2, seed=seed) - 5).sigmoid()


def _diffusion(grid, count):
    links, leaks = _graph(grid, 5)
    return _figures(grid, count), links, leaks, graph.diffusion_matrix(links, leaks)


def _layout(grid):
    positions = _positions(grid)
    points = 3 * torch.cat([positions, random(2, 2, grid**2, seed=5) - 0.5], 1)
    return graph.likeness(points), positions, _areas(grid)


def _prior(grid):
    return 4 * random(2, 1, grid**2, seed=6) - 2


def _settling(grid, strength):
    evidence, *system = _diffusion(grid, 3)
    return strength * evidence, *system, _areas(grid), 0.2 + 0.3 * random(3), 0.4, 25.0


def _ballot(grid, count):
    # Gentle merits leave every hypothesis a say, and so every term.
    merits = torch.tensor([9.0, 5, 3, -2, -4, 2, -20, 4])
    regions = _graph(grid, 5)[0], _positions(grid), _areas(grid), _prior(grid)
    return _figures(grid, count), _figures(grid, count, seed=7), *regions, merits, 12.5, 0.35


CASES = {
    "descriptors": (descriptors.descriptors, lambda: _centers(7, 20), 1e-5),
    "descriptors-faint": (descriptors.descriptors, lambda: _centers(3, 0.01), 1e-5),
    "likeness": (graph.likeness, lambda: (3 * random(2, 7, 75) - 1.5,), 1e-5),
    "link": (graph.link, lambda: _nodes(7, 5), 1e-5),
    "link-near": (graph.link, lambda: _nodes(3, 3), 1e-5),
    "diffusion-matrix": (graph.diffusion_matrix, lambda: _graph(7, 5), 1e-5),
    "diffusion-matrix-near": (graph.diffusion_matrix, lambda: _graph(6, 3), 1e-5),
    "spread-prior": (hypotheses.spread_prior, lambda: (*_layout(7), 0.5, -1.0), 1e-5),
    "first-evidence": (
        hypotheses.first_evidence,
        lambda: (*_layout(7), _prior(7), torch.tensor(ON_COLOR.guesses[1:]), 6.2),
        1e-5,
    ),
    "guided-evidence": (
        hypotheses.guided_evidence,
        lambda: (*_layout(7), _prior(7), _figures(7, 3), 0.3),
        1e-5,
    ),
    "settle": (hypotheses.settle, lambda: _settling(7, 1), 2e-4),
    "settle-flat": (hypotheses.settle, lambda: _settling(6, 0), 1e-5),
    "vote": (hypotheses.vote, lambda: _ballot(7, 3), 2e-5),
}

CPU_CASES = {
    "weighted-sums": (graph.weighted_sums, lambda: (_figures(7, 5), _layout(7)[0]), 1e-5),
    "severed": (graph.severed, lambda: (_graph(7, 5)[0], _figures(7, 3)), 1e-5),
    "diffusion-matrix-wide": (graph.diffusion_matrix, lambda: _graph(17, 5), 1e-5),
    "diffuse": (graph.diffuse, lambda: _diffusion(7, 5), 2e-5, 1e-3),
}
