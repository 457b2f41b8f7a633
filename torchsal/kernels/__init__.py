"""Fused versions of the hot ops. Each op names its own, in `torchsal.ops`.

A kernel takes its op's arguments, and may return `NotImplemented` for those that it does not cover.
A CUDA kernel also has an entry in its module's `TRIALS`: small arguments for the first-use check.
"""

import importlib.util
import pkgutil
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torchsal.kernels.memory import is_out_of_memory

Kernel = Callable[..., Any]

_COMPILERS = {"cpu": "numba", "cuda": "triton"}


def resolve(name: str, device_type: str) -> Kernel:
    """The function "module:function" in the folder of this kind of device."""
    return pkgutil.resolve_name(f"{__name__}.{device_type}.{name}")


@cache
def load(name: str, device_type: str, definition: Kernel) -> Kernel | None:
    """The kernel that replaces the torch op `definition`, unless this machine cannot run it."""
    if not importlib.util.find_spec(_COMPILERS[device_type]):
        return None
    return resolve(name, "cpu") if device_type == "cpu" else tried(name, definition, device_type)


def tried(name: str, definition: Kernel, device: str) -> Kernel | None:
    """A Triton kernel that builds here and agrees with its definition; else one warning."""
    try:
        kernel = resolve(name, "cuda")
        arguments = trial_arguments(kernel, device)
        actual, expected = (_magnitudes(op(*arguments)) for op in (kernel, definition))
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
    except Exception as error:
        if is_out_of_memory(error):  # No fault of the kernel's: the next call tries it again.
            raise
        _warn_once(error)
        return None
    return kernel


def trial_arguments(kernel: Kernel, device: str) -> tuple[Any, ...]:
    """Those of a CUDA kernel's first-use check."""
    return sys.modules[kernel.__module__].TRIALS[kernel](device)


def _magnitudes(results: Tensor | Sequence[Tensor]) -> list[Tensor]:
    # The sign of a principal component is arbitrary.
    return [
        result.float().abs() for result in ([results] if isinstance(results, Tensor) else results)
    ]


_failures: list[Exception] = []


def _warn_once(error: Exception) -> None:
    # A broken toolchain fails every kernel in turn, and one report is enough.
    _failures.append(error)
    if len(_failures) == 1:
        message = f"A Triton kernel failed its first-use check; plain torch takes over: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
