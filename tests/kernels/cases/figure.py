"""The ops of `object` on superpixels."""

from tests.pictures import random
from torchsal.ops import graph


def _links(grid, radius, leak):
    weights = random(2, 1, grid, grid) ** 4
    links = graph.neighbors(weights, radius)[:, 0] * weights[:, None]
    return links, leak * (0.1 + random(2, 1, grid, grid, seed=1))


def _symmetric(count):
    return random(2, count, count) + random(2, count, count).mT


def _levels(count):
    areas = random(2, 1, count, seed=2)
    return random(2, 3, count), areas / areas.mean(2, keepdim=True), random(3, 1), 0.4, 25.0


CASES = {}

CPU_CASES = {
    "likeness": (graph.likeness, lambda: (3 * random(2, 7, 45) - 1.5,), 1e-5),
    "sums": (graph.weighted_sums, lambda: (_symmetric(45), random(2, 5, 45)), 1e-5),
    "sums-of-one": (graph.weighted_sums, lambda: (_symmetric(1), random(2, 1, 1)), 1e-5),
    "cut": (graph.cut, lambda: _levels(45), 1e-4),
    "cut-flat": (graph.cut, lambda: _levels(1), 1e-4),
    "link": (graph.link, lambda: (2 * random(2, 6, 7, 7), random(2, 1, 7, 7), 1e-3, 2), 1e-5),
    "link-all": (graph.link, lambda: (random(2, 3, 2, 2), random(2, 1, 2, 2), 0.1, 2), 1e-5),
    "severed": (graph.severed, lambda: (_links(7, 2, 0)[0], random(2, 3, 49)), 1e-5),
    "severed-all": (graph.severed, lambda: (_links(2, 2, 0)[0], random(2, 1, 4)), 1e-5),
    "diffusion": (graph.diffusion_matrix, lambda: _links(7, 2, 0.01), 1e-5),
    "diffusion-tight": (graph.diffusion_matrix, lambda: _links(16, 1, 1e-6), 1e-5),
    "diffusion-all-linked": (graph.diffusion_matrix, lambda: _links(2, 2, 0.01), 1e-5),
}
