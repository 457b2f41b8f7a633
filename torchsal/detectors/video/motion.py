"""What moves in a frame, beyond what the camera's own motion explains."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchsal.detectors.features import FrozenCopies
from torchsal.detectors.stages import cell_grid
from torchsal.ops.constants import constant
from torchsal.ops.flow import LEVELS, optical_flow, places, texture_pyramid, warp
from torchsal.ops.linalg import product, whitener
from torchsal.ops.resample import resize

Flow = Callable[[Tensor, Tensor], Tensor | list[Tensor]]

CELLS = 220  # of the pyramid's top: 16:9 is seen at 320×176
LEAST_SPEED = 2e-4  # in shares of the mean side, a frame: about the error of a good flow
REPEAT = 0.2  # a frame repeats a neighbour if it differs so much less than from the other one

_ROUNDS = 3  # of the camera's fit, for each of its two models
_LEAST_SIDE = 128  # that RAFT takes


class Motion(NamedTuple):
    """Planes for B frames. Speeds are in shares of the mean side, a frame."""

    ahead: Tensor  # (B, 2, h, w): the flow to the next frame,
    back: Tensor  # and to the one before
    velocity: Tensor  # (B, 2, h, w): less the camera's,
    swerve: Tensor  # and how that changes at this frame
    speed: Tensor  # (B, 1, h, w): the logarithm of the lesser of the two ways'
    errors: Tensor  # (B, 2, 2h, 2w): in matching the neighbours by the camera, and by the flow


class ForeignFlow:
    """The `flow=` argument, as a function from pairs of images to a flow in shares of the sides."""

    def __init__(self, flow: Flow) -> None:
        if not callable(flow) or isinstance(flow, type):
            raise TypeError(f"flow must be a module, a function or None, got {flow!r}")
        self.flow = FrozenCopies(flow) if isinstance(flow, nn.Module) else flow
        self.is_raft = hasattr(flow, "update_block")

    def __call__(self, firsts: Tensor, seconds: Tensor) -> Tensor:
        height, width = size = [max(2 * side, _LEAST_SIDE) for side in firsts.shape[-2:]]
        images = [resize(x, size).float() for x in (firsts, seconds)]
        run = self.flow.on(firsts.device) if isinstance(self.flow, FrozenCopies) else self.flow
        found = run(*([2 * x - 1 for x in images] if self.is_raft else images))
        flow = found[-1] if isinstance(found, list | tuple) and found else found
        if not isinstance(flow, Tensor) or flow.shape != (len(firsts), 2, height, width):
            got = tuple(flow.shape) if isinstance(flow, Tensor) else type(flow).__name__
            raise ValueError(f"flow must return {(len(firsts), 2, height, width)} here, got {got}")
        flow = flow.to(firsts).nan_to_num(0, 0, 0)
        return flow / constant((width, height), flow).view(2, 1, 1)


def flow_size(height: int, width: int) -> list[int]:
    """That at which frames go to `measure_motion`."""
    stride = 2 ** (len(LEVELS) - 1)
    return [stride * cells for cells in cell_grid(height, width, stride, CELLS)]


def measure_motion(frames: Tensor, foreign: ForeignFlow | None) -> tuple[Motion, Tensor]:
    """Of all but the first and the last of (B + 2, 3, H, W) frames.

    With it comes (B, 1, 1): whether a frame differs from both its neighbours.
    """

    def pairs(clip: Tensor) -> tuple[Tensor, Tensor]:
        return torch.cat([clip[1:-1], clip[1:-1]]), torch.cat([clip[2:], clip[:-2]])

    firsts, seconds = zip(*map(pairs, texture_pyramid(frames)), strict=True)
    height, width = frames.shape[-2:]
    if foreign:
        flows = resize(foreign(*pairs(frames)), (height // 4, width // 4))
    else:
        flows = optical_flow(firsts, seconds)
    change = (firsts[2] - seconds[2]).abs().mean((1, 2, 3), keepdim=True)
    is_new = change > REPEAT * change.roll(len(change) // 2, 0)
    flows = flows * (change > 0)

    def both_ways(values: Tensor, sign: int = 1) -> tuple[Tensor, Tensor]:
        """A repeated frame shows no motion, so the other neighbour speaks for it."""
        (ahead, back), (has_ahead, has_back) = values.chunk(2), is_new.chunk(2)
        back = sign * back
        return torch.where(has_ahead, ahead, back), torch.where(has_back, back, ahead)

    camera = camera_motion(flows)
    stretch = (width / height) ** 0.5
    own = (flows - camera) * constant((stretch, 1 / stretch), flows).view(2, 1, 1)
    speeds = squared_length(own).sqrt()
    errors = torch.cat([warp(seconds[1], x) for x in (camera, flows)], 1).sub_(firsts[1]).abs_()
    # Ground that the subject is about to cover still matches the frame before, and vice versa.
    speed, errors = (torch.minimum(*both_ways(x)) for x in (speeds, errors))
    ahead, back = flows.chunk(2)
    leaving, arriving = both_ways(own, -1)
    velocity, swerve = (leaving + arriving) / 2, leaving - arriving
    motion = Motion(ahead, back, velocity, swerve, (speed + LEAST_SPEED).log(), errors)
    return motion, torch.logical_and(*is_new.chunk(2))[:, 0]


def camera_motion(flows: Tensor) -> Tensor:
    """The quadratic flow that most of each flow follows, above all near the border.

    That covers a pan, a zoom, a roll, and the parallax of a flat ground.
    """
    across, down = places(flows.shape[2], flows.shape[3], flows).unbind(2)
    terms = torch.stack([across**0, across, down, across**2, across * down, down**2])
    basis, seen = (x[..., ::3, ::3].flatten(-2) for x in (terms, flows))
    weights = outer = basis[1:3].abs().amax(0).expand(len(flows), 1, -1)
    # A linear model first, which cannot bend to follow the subject.
    for count in [3] * _ROUNDS + [6] * _ROUNDS:
        weighted = basis[:count] * weights
        root = whitener(product(weighted, basis[:count].mT))
        fit = product(product(product(seen, weighted.mT), root.mT), root)
        errors = squared_length(seen - product(fit, basis[:count]))
        errors = (errors + LEAST_SPEED**2 / 4).log()
        weights = outer * (errors.mean(2, keepdim=True) - errors).sigmoid().square()
    return product(fit, terms.flatten(1)).view_as(flows)


def squared_length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True)
