"""Fused versions of the hot ops.

The kernel for `torchsal.ops.<module>.<name>` is the function `<name>` in `<device>/<module>.py`,
with the same arguments. It may return `NotImplemented` for arguments that it does not cover.
A CUDA kernel also has an entry in its module's `TRIALS`: small arguments for the first-use check.
"""

import importlib
import importlib.util
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torchsal.kernels.memory import is_out_of_memory

_COMPILERS = {"cpu": "numba", "cuda": "triton"}


@cache
def select(definition: Callable[..., Any], device_type: str) -> Callable[..., Any] | None:
    """The kernel that replaces the torch op `definition` on this kind of device, if any."""
    if device_type not in _COMPILERS or not importlib.util.find_spec(_COMPILERS[device_type]):
        return None
    path = f"{__name__}.{device_type}.{definition.__module__.rpartition('.')[2]}"
    if not importlib.util.find_spec(path):
        return None
    if device_type == "cpu":
        return getattr(importlib.import_module(path), definition.__name__, None)
    return _tried(definition, path, device_type)


def _tried(definition: Callable[..., Any], path: str, device: str) -> Callable[..., Any] | None:
    """A Triton kernel that builds here and agrees with its definition; else one warning."""
    try:
        module = importlib.import_module(path)
        kernel = getattr(module, definition.__name__, None)
        if kernel:
            arguments = module.TRIALS[definition.__name__](device)
            actual, expected = (_magnitudes(op(*arguments)) for op in (kernel, definition))
            torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
    except Exception as error:
        if is_out_of_memory(error):  # No fault of the kernel's: the next call tries it again.
            raise
        _warn_once(error)
        return None
    return kernel


def _magnitudes(results: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    # The sign of a principal component is arbitrary.
    return [result.abs() for result in (results if isinstance(results, tuple) else [results])]


_failures: list[Exception] = []


def _warn_once(error: Exception) -> None:
    # A broken toolchain fails every kernel in turn, and one report is enough.
    _failures.append(error)
    if len(_failures) == 1:
        message = f"A Triton kernel failed its first-use check; plain torch takes over: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
