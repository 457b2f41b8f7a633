"""Averaging values for superpixels over time, along the flow."""

from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from torchsal.ops.constants import constant

COLOR_STEP, CELL_STEP = 2.1, 2.8  # at which a match is e times weaker, in Lab units and in cells


class Tracks(NamedTuple):
    """Where each of a frame's N superpixels is in a neighbouring frame."""

    nodes: Tensor  # (B, 9, N): the superpixels around that place,
    shares: Tensor  # and how far each is the same thing


def track(centers: Tensor, flow: Tensor, others: Tensor) -> Tracks:
    """From (B, 5 or more, G, G) superpixels with a (B, 2, N) flow, to those of the other frames."""
    grid = centers.shape[-1]
    nodes = range(grid**2)
    cells = constant(
        [n // grid for n in nodes] + [n % grid for n in nodes] + [0] * 3 * grid**2, flow
    )
    own, others = (x[:, :5].flatten(2) + cells.view(5, -1) for x in (centers, others))
    places = own[:, :2] + grid * flow.flip(1)
    row, column = places.round().clamp(1, grid - 2).split(1, 1)
    around = constant([y * grid + x for y in (-1, 0, 1) for x in (-1, 0, 1)], flow)
    index = (grid * row + column + around[:, None]).long()
    found = others.gather(2, index.flatten(1)[:, None].expand(-1, 5, -1)).unflatten(2, (9, -1))
    distance = (found[:, :2] - places[:, :, None]).square().sum(1) / CELL_STEP**2
    contrast = ((found[:, 2:] - own[:, 2:, None]).square().sum(1) + 1).sqrt() / COLOR_STEP
    return Tracks(index, (-distance - contrast).softmax(1))


def accumulate(
    values: Tensor, tracks: Tracks, order: Iterable[int], keep: float, total: Tensor | None = None
) -> list[Tensor]:
    """For each frame in `order`, its (C, N) values plus the share `keep` of the `total` before."""
    totals = []
    for frame in order:
        if total is None:
            total = values[frame]
        else:
            carried = (total[:, tracks.nodes[frame]] * tracks.shares[frame]).sum(1)
            total = values[frame].add(carried, alpha=keep)
        totals.append(total)
    return totals
