"""What a device needs before threads may share it."""

import threading

import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from torchsal.ops.dispatch import is_tracing

_LOCK = threading.Lock()
_loaded: set[torch.device] = set()


def load_linalg(like: Tensor) -> None:
    """Make the first `torch.linalg` call on a GPU from one thread alone.

    That call loads a library, and raises in a thread that joins it (PyTorch issue 90613).
    """
    if like.is_cuda and not is_tracing() and not isinstance(like, FakeTensor) and not _loaded:
        with _LOCK:
            torch.linalg.cholesky_ex(like.new_ones(1, 1, dtype=torch.float32))
            _loaded.add(like.device)
