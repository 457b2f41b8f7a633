"""Whether ops may use their kernels. A detector sets this once, for all that its `score` calls."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Literal

Backend = Literal["auto", "torch"]


class _Current(threading.local):
    # Not a `ContextVar`, which `torch.compile` cannot trace.
    def __init__(self) -> None:
        self.backend: Backend = "auto"


_CURRENT = _Current()


def current_backend() -> Backend:
    """This thread's backend, which is "auto" outside `use_backend`."""
    return _CURRENT.backend


@contextlib.contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Run this thread's ops on `backend` for the length of the block."""
    outer = _CURRENT.backend
    if backend == outer:  # A traced graph then has no side effect.
        yield
        return
    _CURRENT.backend = backend
    try:
        yield
    finally:
        _CURRENT.backend = outer
