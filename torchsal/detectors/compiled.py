"""Two `torch.library` ops that run a detector's own Python from inside a compiled graph."""

import itertools
from collections.abc import Sequence
from typing import Protocol
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from torchsal.detectors.inputs import check_values, new_maps
from torchsal.ops.backend import use_backend
from torchsal.ops.dispatch import define


class Eager(Protocol):
    def _maps(self, batches: Sequence[Tensor]) -> list[Tensor]: ...


# An op takes numbers and tensors, and a detector may hold a whole network: so it goes by number.
_detectors: WeakValueDictionary[int, Eager] = WeakValueDictionary()
_handles = itertools.count()


def enrol(detector: Eager) -> int:
    """The number by which a graph names this detector, in this process."""
    _detectors[handle := next(_handles)] = detector
    return handle


def is_compiling() -> bool:
    """Whether these ops may go in the graph. Never in an exported one: it outlives the process."""
    # The flag behind `is_exporting`, which torch 2.11 answers with True under `torch.compile` too.
    return torch.compiler.is_compiling() and not torch.compiler._is_exporting_flag


def _check(images: Tensor, mean: list[float] | None, std: list[float] | None) -> Tensor:
    with use_backend("torch"):
        check_values([images], mean, std)
    return images.new_zeros(())


#: The whole detector, for the CPU. Inductor's code there is up to four times slower than the
#: kernels, and takes long to build.
maps = define(
    "maps",
    "(Tensor images, int handle) -> Tensor",
    lambda images, handle: _detectors[handle]._maps([images])[0],
    lambda images, handle: new_maps(images),
)

#: The range check. It gives 0, which the graph has to use, or the compiler would drop the call.
check = define(
    "check_range",
    "(Tensor images, float[]? mean, float[]? std) -> Tensor",
    _check,
    lambda images, mean, std: images.new_empty(()),
    torch.Tag.cudagraph_unsafe,
)
