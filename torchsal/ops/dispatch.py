"""Routes an op to its kernel or to the plain torch function that defines it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

from torchsal import kernels

Backend = Literal["auto", "torch"]

_LIBRARY = torch.library.Library("torchsal", "DEF")


class Op(Protocol):
    """An op's definition, called by position, plus the keyword `backend`."""

    def __call__(self, *arguments: Any, backend: Backend = "auto") -> Any: ...


def fused(definition: Callable[..., Any]) -> Op:
    """Use the op's kernel, if it has one, in eager calls that need no gradient.

    Autograd and the compiler see the definition itself.
    """

    @functools.wraps(definition)
    def op(*arguments: Any, backend: Backend = "auto") -> Any:
        if _is_direct(arguments):
            return _run(definition, arguments, backend)
        return definition(*arguments)

    return op


def opaque(
    fake: Callable[..., Tensor], backward: Callable[..., list[Tensor]]
) -> Callable[[Callable[..., Tensor]], Op]:
    """Register a `torch.library` op: its kernel also runs under autograd and `torch.compile`.

    `fake(*arguments)` allocates the result. `backward(grad, result, *arguments, backend)` returns
    the gradients of the leading floating-point tensors, those before any `positions`. It is an op
    too, so that its loops stay out of compiled graphs. Tensors precede all other arguments.
    """

    def register(definition: Callable[..., Tensor]) -> Op:
        name = definition.__name__
        signature = torch.library.infer_schema(definition, mutates_args=()).partition(" -> ")[0]
        parameters = signature[1:-1]
        differentiable = sum(
            parameter.startswith("Tensor") and not parameter.endswith("positions")
            for parameter in parameters.split(", ")
        )
        forward_op = define(
            name,
            f"({parameters}, str backend) -> Tensor",
            lambda *arguments: _run(definition, arguments[:-1], arguments[-1]).contiguous(),
            lambda *arguments: fake(*arguments[:-1]),
        )
        backward_op = define(
            f"{name}_backward",
            f"(Tensor grad, Tensor result, {parameters}, str backend) -> Tensor[]",
            lambda *arguments: [grad.contiguous() for grad in backward(*arguments)],
            lambda *arguments: [x.new_empty(x.shape) for x in arguments[2 : 2 + differentiable]],
        )

        def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
            ctx.save_for_backward(output, *(x for x in inputs if isinstance(x, Tensor)))
            ctx.settings = [x for x in inputs if not isinstance(x, Tensor)]
            ctx.constants = len(inputs) - differentiable

        def differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
            return *backward_op(grad, *ctx.saved_tensors, *ctx.settings), *[None] * ctx.constants

        torch.library.register_autograd(forward_op, differentiate, setup_context=save, lib=_LIBRARY)

        @functools.wraps(definition)
        def op(*arguments: Any, backend: Backend = "auto") -> Tensor:
            if _is_direct(arguments):
                return _run(definition, arguments, backend)
            if is_exporting():
                return definition(*arguments)
            return forward_op(*arguments, backend)

        return op

    return register


def side_by_side(
    function: Callable[[Tensor, int], Tensor], batch: Tensor, items: Sequence[int], backend: Backend
) -> list[Tensor]:
    """`function(batch, item)` for each item, where its kernels give an image to each thread.

    A lone image on the CPU would leave the other threads idle, so there each item gets one.
    """
    uses_kernels = _is_direct((batch,)) and _suits_kernels(batch, backend)
    if not (uses_kernels and batch.is_cpu and len(batch) == 1 and torch.get_num_threads() > 1):
        return [function(batch, item) for item in items]
    from torchsal.kernels.cpu.threads import run_together  # lazily, like every kernel

    results = {}

    def job(item: int) -> None:
        results[item] = function(batch.detach(), item)

    run_together([functools.partial(job, item) for item in items])
    return [results[item] for item in items]


def is_tracing() -> bool:
    """Whether this call records a graph, so that no value may be read."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def is_exporting() -> bool:
    """Whether the graph being traced must stand alone, without torchsal's own ops."""
    # Dynamo in torch 2.11 answers `is_exporting` with True under `torch.compile` too.
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()


def needs_gradient(tensor: Tensor) -> bool:
    """Whether autograd would follow an op on this tensor."""
    return tensor.requires_grad and torch.is_grad_enabled()


def block_length(item_size: int, like: Tensor) -> int:
    """How many items of `item_size` values a torch op handles at once, to bound its memory."""
    # A CPU wants blocks that stay in its cache; a GPU or an unrolled graph wants few of them.
    in_cache = like.device.type == "cpu" and not is_exporting()
    return max(1, (2**18 if in_cache else 2**24) // item_size)


def define(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Register `torchsal::name` for every device."""
    # `torch.library.custom_op` would import the compiler at the first call, which takes a second.
    _LIBRARY.define(name + schema, tags=torch.Tag.pt2_compliant_tag)
    _LIBRARY.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"torchsal::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.torchsal, name).default


def _is_direct(arguments: tuple[Any, ...]) -> bool:
    """Whether a kernel may read these arguments: real memory that nothing follows or records."""
    return not is_tracing() and all(
        type(value) is Tensor and not needs_gradient(value)
        for value in arguments
        if isinstance(value, Tensor)
    )


def _suits_kernels(first: Tensor, backend: str) -> bool:
    other_precision = first.is_floating_point() and first.dtype != torch.float32
    return backend == "auto" and first.numel() > 0 and not other_precision


def _run(definition: Callable[..., Any], arguments: tuple[Any, ...], backend: str) -> Any:
    first = arguments[0]
    if _suits_kernels(first, backend):
        # Triton launches on the current device.
        with torch.cuda.device_of(first):
            kernel = kernels.select(definition, first.device.type)
            if kernel and (result := kernel(*arguments)) is not NotImplemented:
                return result
    return definition(*arguments)
