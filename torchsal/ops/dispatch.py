"""Routes an op to its kernel or to the plain torch function that defines it."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from torchsal import kernels
from torchsal.ops.backend import current_backend, use_backend
from torchsal.ops.backward import Backward

Function = TypeVar("Function", bound=Callable[..., Any])

_LIBRARY = torch.library.Library("torchsal", "DEF")
_ANYWHERE = contextlib.nullcontext()


class Binding(NamedTuple):
    """A plain torch definition, and its kernels as "module:function".

    Those are under "cpu" and "cuda"; and under "export", a stand-in for exported graphs.
    """

    definition: Callable[..., Any]
    kernels: Mapping[str, str]
    doubles: bool = False

    def run(self, arguments: tuple[Any, ...]) -> Any:
        """On real memory that autograd does not follow."""
        first = arguments[0]
        kind = "cpu" if first.is_cpu else first.device.type
        if (name := self.kernels.get(kind)) and _suits_kernels(first, self.doubles):
            # Triton launches on the current device.
            with _ANYWHERE if kind == "cpu" else torch.cuda.device_of(first):
                kernel = kernels.load(name, kind, self.definition)
                if kernel and (result := kernel(*arguments)) is not NotImplemented:
                    return result
        return self.definition(*arguments)

    def trace(self, arguments: tuple[Any, ...]) -> Any:
        """In plain torch, which anything can follow."""
        if "export" in self.kernels and is_exporting():
            result = kernels.resolve(self.kernels["export"], "export")(*arguments)
            if result is not NotImplemented:
                return result
        return self.definition(*arguments)


#: Every op that has been imported, and the backward pass of those that have their own.
BINDINGS: dict[Callable[..., Any], Binding] = {}
BACKWARDS: dict[Callable[..., Any], tuple[Backward, Binding]] = {}


def fused(
    backward: Backward | None = None, doubles: bool = False, **names: str
) -> Callable[[Function], Function]:
    """Use the op's `cpu=` or `cuda=` kernel in eager calls. An op is called by position.

    The compiler sees the definition itself. So does autograd, unless `backward` covers the device.
    So do float64 tensors, unless the kernels compute in `doubles` too.
    """

    def bind(definition: Function) -> Function:
        binding = Binding(definition, names, doubles)
        if backward:
            reverse = Binding(backward.formula or backward.of(definition), backward.kernels)
            recorded = backward.record(definition, binding.run, reverse.run)

        @functools.wraps(definition)
        def op(*arguments: Any) -> Any:
            if (watcher := _watcher(arguments)) is None:
                return binding.run(arguments)
            if watcher == "tracer":
                return binding.trace(arguments)
            if backward and _suits_kernels(arguments[0]) and backward.covers(arguments[0].device):
                return recorded(*arguments)
            return definition(*arguments)

        BINDINGS[op] = binding
        if backward:
            BACKWARDS[op] = backward, reverse
        return cast(Function, op)

    return bind


def opaque(
    *,
    fake: Callable[..., Tensor],
    backward: Callable[..., Sequence[Tensor]],
    gradients: Sequence[str],
    **names: str,
) -> Callable[[Function], Function]:
    """As `fused`, but a `torch.library` op: its kernel also runs under autograd and the compiler.

    The op's tensors precede its other arguments.

    Args:
        fake: Allocates the result, given the arguments.
        backward: Gives the gradients, from that of the result, the result and the arguments. It is
            an op too, so that its loops stay out of compiled graphs.
        gradients: The arguments that have one, in the order in which `backward` gives them.
    """

    def bind(definition: Function) -> Function:
        binding, name = Binding(definition, names), definition.__name__
        places = [list(inspect.signature(definition).parameters).index(x) for x in gradients]
        schema = torch.library.infer_schema(definition, mutates_args=())
        # The backend travels with the call, which may be replayed later and on another thread.
        parameters = schema.removeprefix("(").removesuffix(") -> Tensor") + ", str backend"

        def forward(*arguments: Any) -> Tensor:
            with use_backend(arguments[-1]):
                return binding.run(arguments[:-1]).contiguous()

        def reverse(*arguments: Any) -> list[Tensor]:
            with use_backend(arguments[-1]):
                return [grad.contiguous() for grad in backward(*arguments[:-1])]

        forward_op = define(name, f"({parameters}) -> Tensor", forward, lambda *x: fake(*x[:-1]))
        backward_op = define(
            f"{name}_backward",
            f"(Tensor grad, Tensor result, {parameters}) -> Tensor[]",
            reverse,
            lambda grad, result, *x: [x[place].new_empty(x[place].shape) for place in places],
        )

        def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
            ctx.save_for_backward(output, *(x for x in inputs if isinstance(x, Tensor)))
            ctx.settings, ctx.count = [x for x in inputs if not isinstance(x, Tensor)], len(inputs)

        def differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
            found = backward_op(grad, *ctx.saved_tensors, *ctx.settings)
            return tuple(map(dict(zip(places, found, strict=True)).get, range(ctx.count)))

        torch.library.register_autograd(forward_op, differentiate, setup_context=save, lib=_LIBRARY)

        @functools.wraps(definition)
        def op(*arguments: Any) -> Tensor:
            if not _watcher(arguments):
                return binding.run(arguments)
            if is_exporting() or is_transformed():
                return binding.trace(arguments)
            return forward_op(*arguments, current_backend())

        BINDINGS[op] = binding
        return cast(Function, op)

    return bind


def side_by_side(
    function: Callable[[Tensor, int], Tensor], batch: Tensor, items: Sequence[int]
) -> list[Tensor]:
    """`function(batch, item)` for each item, where its kernels give an image to each thread.

    A lone image on the CPU would leave the other threads idle, so there each item gets one.
    """
    uses_kernels = not _watcher((batch,)) and _suits_kernels(batch)
    if not (uses_kernels and batch.is_cpu and len(batch) == 1 and torch.get_num_threads() > 1):
        return [function(batch, item) for item in items]
    from torchsal.kernels.cpu.threads import run_together  # lazily, like every kernel

    results = {}

    def job(item: int) -> None:
        results[item] = function(batch.detach(), item)

    run_together([functools.partial(job, item) for item in items])
    return [results[item] for item in items]


def is_tracing() -> bool:
    """Whether this call records a graph or is transformed, so that no value may be read."""
    return torch.compiler.is_compiling() or torch._C._is_tracing() or is_transformed()


def is_transformed() -> bool:
    """Whether this call is inside `torch.func.vmap`, `grad` or their like."""
    return torch._C._are_functorch_transforms_active()


def is_exporting() -> bool:
    """Whether the graph being traced must stand alone, without torchsal's own ops."""
    # Dynamo in torch 2.11 answers `is_exporting` with True under `torch.compile` too.
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()


def needs_gradient(tensor: Tensor) -> bool:
    """Whether autograd would follow an op on this tensor."""
    return tensor.requires_grad and torch.is_grad_enabled()


def may_hold(flags: Tensor) -> bool:
    """False only if no flag is set and looking is free. This skips work, and decides nothing."""
    return not _is_free_to_read(flags) or bool(flags.any())


def rows_to_visit(flags: Tensor) -> Tensor | slice:
    """An index of the images whose (B,) flags are set, or of all if looking is not free."""
    return flags.nonzero()[:, 0] if _is_free_to_read(flags) else slice(None)


def _is_free_to_read(values: Tensor) -> bool:
    return not is_tracing() and values.is_cpu and type(values) is Tensor


def block_length(item_size: int, like: Tensor) -> int:
    """How many items of `item_size` values a torch op handles at once, to bound its memory."""
    # A CPU wants blocks that stay in its cache; a GPU or an unrolled graph wants few of them.
    in_cache = like.device.type == "cpu" and not is_exporting()
    return max(1, (2**18 if in_cache else 2**24) // item_size)


def define(
    name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any], *tags: torch.Tag
) -> Any:
    """Register `torchsal::name` for every device."""
    # `torch.library.custom_op` would import the compiler at the first call, which takes a second.
    _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    _LIBRARY.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"torchsal::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.torchsal, name).default


def _watcher(arguments: tuple[Any, ...]) -> Literal["tracer", "autograd"] | None:
    """What follows an op on these arguments. With none, a kernel may simply read their memory."""
    if is_tracing():
        return "tracer"
    is_followed = False
    for value in arguments:
        if type(value) is Tensor:
            is_followed = is_followed or value.requires_grad
        elif isinstance(value, Tensor):
            return "tracer"
    return "autograd" if is_followed and torch.is_grad_enabled() else None


def _suits_kernels(first: Tensor, doubles: bool = False) -> bool:
    is_single = first.dtype == torch.float32 or not first.is_floating_point()
    is_covered = is_single or (doubles and first.dtype == torch.float64)
    return is_covered and current_backend() == "auto" and first.numel() > 0
