"""How autograd passes through an op whose result came from a kernel."""

import inspect
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

Gradients = Callable[..., Sequence[Tensor]]
Run = Callable[[tuple[Any, ...]], Any]


class Backward(NamedTuple):
    """An op's backward pass: a torch `formula` for any device, or kernels, or both.

    Each takes the gradient of every result, then the results themselves if it `uses_result`, then
    the op's arguments. It returns the gradients of the arguments named in `gradients`.
    """

    gradients: Sequence[str]
    formula: Gradients | None = None
    uses_result: bool = False
    cpu: str | None = None
    cuda: str | None = None

    @property
    def kernels(self) -> dict[str, str]:
        return {kind: name for kind, name in (("cpu", self.cpu), ("cuda", self.cuda)) if name}

    def covers(self, device: torch.device) -> bool:
        return self.formula is not None or device.type in self.kernels

    def of(self, definition: Callable[..., Any]) -> Gradients:
        """This pass as autograd finds it, from the op's definition."""
        places, count = self.places(definition), len(inspect.signature(definition).parameters)

        def by_autograd(*given: Any) -> Sequence[Tensor]:
            return pull_back(definition, given[-count:], places, given[:-count])

        return by_autograd

    def record(self, definition: Callable[..., Any], forward: Run, reverse: Run) -> Any:
        """The op as autograd records it, given what runs it and what runs this pass."""
        places, by_autograd = self.places(definition), self.of(definition)

        def run(ctx: Any, *arguments: Any) -> Any:
            result = forward(arguments)
            kept = *(_several(result) if self.uses_result else ()), *arguments
            ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in kept))
            ctx.others = [None if isinstance(x, Tensor) else x for x in kept]
            # A view that is made in here could not be changed in place.
            return (
                result.detach() if isinstance(result, Tensor) and not self.uses_result else result
            )

        def differentiate(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            given = *grads, *(other if tensor is None else tensor for tensor, other in pairs)
            # A second derivative has to see into the first.
            found = by_autograd(*given) if torch.is_grad_enabled() else reverse(given)
            wanted, by_place = ctx.needs_input_grad, dict(zip(places, found, strict=True))
            return tuple(
                by_place.get(place) if wanted[place] else None for place in range(len(wanted))
            )

        methods = {"forward": staticmethod(run), "backward": staticmethod(differentiate)}
        return type(definition.__name__, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]

    def places(self, definition: Callable[..., Any]) -> list[int]:
        return list(map(list(inspect.signature(definition).parameters).index, self.gradients))


def pull_back(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    places: Sequence[int],
    grads: Sequence[Tensor],
) -> Sequence[Tensor]:
    """The gradients of the arguments at `places`. `grads` starts with those of the results."""
    arguments, again = list(arguments), torch.is_grad_enabled()
    with torch.enable_grad():
        # New leaves or views, as one argument may have been made from another.
        for place in places:
            x = arguments[place]
            is_followed = again and x.requires_grad
            arguments[place] = x.view_as(x) if is_followed else x.detach().requires_grad_()
        results = _several(function(*arguments))
    inputs, followed = [arguments[place] for place in places], [x.requires_grad for x in results]
    if not any(followed):
        return [torch.zeros_like(x) for x in inputs]
    results, grads = list(compress(results, followed)), list(compress(grads, followed))
    return torch.autograd.grad(results, inputs, grads, create_graph=again, materialize_grads=True)


def _several(result: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return (result,) if isinstance(result, Tensor) else result
