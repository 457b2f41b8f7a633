"""A whole detector as one `torch.library` op, for compiled CPU graphs that need no gradient.

Inductor's CPU code is up to four times slower than the kernels, and takes long to build.
"""

import itertools
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from torchsal.detectors.inputs import new_maps
from torchsal.ops.dispatch import define, needs_gradient

if TYPE_CHECKING:
    from torchsal.detectors.base import Detector

_detectors: "WeakValueDictionary[int, Detector]" = WeakValueDictionary()
_handles = itertools.count()


def register(detector: "Detector") -> int:
    """The number by which a graph names this detector, in this process."""
    _detectors[handle := next(_handles)] = detector
    return handle


def applies(images: Tensor) -> bool:
    """Never for an exported graph, which outlives the process."""
    compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return compiling and images.is_cpu and not needs_gradient(images)


maps = define(
    "maps",
    "(Tensor images, int handle) -> Tensor",
    lambda images, handle: _detectors[handle]._batch_maps(images),
    lambda images, handle: new_maps(images),
)
