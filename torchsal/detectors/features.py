"""The `features=` argument of the object and gaze detectors."""

import copy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from torchsal.detectors.stages import is_timm, merge, timm_stages
from torchsal.ops.linalg import product
from torchsal.ops.resample import fit, resize

_MOST_CELLS_A_SIDE = 48  # the detectors' cost is quadratic in the cells
_LEAST_ATTENTION = 1e-3  # of the mean; the detectors take its logarithm


class Features(NamedTuple):
    """What a backbone sees, in the dtype of the images."""

    #: (B, C, h, w): a unit vector for each cell.
    grid: Tensor
    #: (B, 1, h, w): how much the backbone attends to each cell, relative to the mean.
    attention: Tensor


class FrozenCopies:
    """A frozen float32 copy of a module, for each device that images come from.

    It is no module itself, so a parent's `state_dict`, `parameters`, `train` and `half` miss it.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = _frozen_copy(module, torch.device("cpu"))
        self._copies = {torch.device("cpu"): self.module}

    def on(self, device: torch.device) -> nn.Module:
        if device not in self._copies:
            self._copies[device] = _frozen_copy(self.module, device)
        return self._copies[device]

    def __reduce__(self) -> tuple[type, tuple[nn.Module]]:
        # Without the copies on other devices, which the reader of a pickle may not have.
        return type(self), (self.module,)

    def __repr__(self) -> str:
        return type(self.module).__name__


class Backbone(FrozenCopies):
    """Gives the `Features` of images."""

    #: What an image counts for in a chunk: wide features take far more memory than its pixels.
    least_pixels = 2**19

    def __init__(self, module: nn.Module) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"features must be a torch.nn.Module or None, got {module!r}")
        super().__init__(module)

    def __call__(self, images: Tensor) -> Features:
        module, count = self.on(images.device), images.shape[0]
        run = partial(timm_stages, module) if is_timm(module) else module
        output = run(images.float().contiguous())
        if isinstance(output, list) and output:
            output = merge([_checked(stage, "(B, C, h, w) grids", count) for stage in output])
        is_pair = isinstance(output, tuple) and len(output) == 2
        grid = _checked(output[0] if is_pair else output, "a (B, C, h, w) grid", count)
        attention = torch.ones_like(grid[:, :1])
        if is_pair:
            attention = _checked(output[1], "(B, 1, h, w) attention", count)
            if attention.shape != grid[:, :1].shape:
                raise ValueError(
                    f"features returned attention of shape {tuple(attention.shape)} "
                    f"for a grid of shape {tuple(grid.shape)}; expected (B, 1, h, w)"
                )
        if max(grid.shape[-2:]) > _MOST_CELLS_A_SIDE:
            size = fit(grid.shape[-2:], _MOST_CELLS_A_SIDE)
            grid, attention = (resize(x, size) for x in (grid, attention))
        attention = attention.to(images.dtype).clamp_min(1e-12)
        attention = attention / attention.mean((2, 3), keepdim=True)
        return Features(F.normalize(grid.to(images.dtype)), attention.clamp_min(_LEAST_ATTENTION))


def sample(grid: Tensor, positions: Tensor) -> Tensor:
    """(B, C, N): a (B, C, h, w) grid at (B, 2, N) positions from -0.5 to 0.5, bilinearly."""

    # Not `grid_sample`, whose backward on CUDA is not deterministic.
    def weights(position: Tensor, cells: int) -> Tensor:
        place = ((position + 0.5) * cells - 0.5).clamp(0, cells - 1)
        steps = place[:, None] - torch.arange(cells, device=grid.device)[:, None]
        return (1 - steps.abs()).relu()

    down, across = map(weights, positions.unbind(1), grid.shape[-2:])
    both = (down[:, :, None] * across[:, None]).flatten(1, 2)
    return product(grid.flatten(2), both)


def to_unit_spread(points: Tensor) -> Tensor:
    """Centre (B, C, N) points, and scale each image's to a mean squared length of 1."""
    points = points - points.mean(2, keepdim=True)
    return points * (points.square().sum(1, keepdim=True).mean(2, keepdim=True) + 1e-6).rsqrt()


def _frozen_copy(module: nn.Module, device: torch.device) -> nn.Module:
    # Weights copied in inference mode could never again be used under autograd.
    with torch.inference_mode(False):
        return copy.deepcopy(module).to(device).float().eval().requires_grad_(False)


def _checked(output: object, expected: str, count: int) -> Tensor:
    if not isinstance(output, Tensor) or output.ndim != 4 or output.shape[0] != count:
        got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(f"features must return {expected} for B = {count} images, got {got}")
    return output.float()
