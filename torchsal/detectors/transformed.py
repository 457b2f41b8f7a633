"""A detector under `torch.func.vmap`, `grad` and their like.

Each image's map is its own, so a mapped dimension is more of the batch. The detector then runs
outside the transforms, on real memory, with its kernels and its range check.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from torchsal.ops.backward import pull_back

Function = Callable[..., Sequence[Tensor]]


class _ImageByImage(torch.autograd.Function):
    @staticmethod
    def forward(function: Function, *batches: Tensor) -> tuple[Tensor, ...]:
        return tuple(function(*batches))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.function = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        function, batches = ctx.function, ctx.saved_tensors
        count = len(batches)

        def gradients(*given: Tensor) -> Sequence[Tensor]:
            return pull_back(function, given[:count], range(count), given[count:])

        return None, *image_by_image(gradients, *batches, *grads)

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], function: Function, *batches: Tensor) -> Any:
        stacks = [
            batch.expand(info.batch_size, *batch.shape) if dim is None else batch.movedim(dim, 0)
            for batch, dim in zip(batches, dims[1:], strict=True)
        ]
        results = image_by_image(function, *(stack.flatten(0, 1) for stack in stacks))
        return tuple(x.unflatten(0, stacks[0].shape[:2]) for x in results), (0,) * len(results)


def image_by_image(function: Function, *batches: Tensor) -> tuple[Tensor, ...]:
    """Call a function from batches to batches that treats each image alone.

    Its gradients repeat the call.
    """
    return _ImageByImage.apply(function, *batches)
