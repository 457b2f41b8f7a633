"""Arguments for the first-use checks, drawn without touching the global random state."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Trial = Callable[[str], tuple[Any, ...]]


def noise(device: str, *shape: int) -> Tensor:
    """Seeded float32 values in [0, 1)."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu").to(device)


def after(kernel: Callable[..., Any], trial: Trial) -> Trial:
    """The trial of a backward pass that uses the results of this forward one."""

    def arguments(device: str) -> tuple[Any, ...]:
        results = kernel(*trial(device))
        results = (results,) if isinstance(results, Tensor) else results
        return *(noise(device, *x.shape) for x in results), *results, *trial(device)

    return arguments
