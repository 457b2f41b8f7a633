"""The two places where the kernels reach past Python into the process. Each has an off switch."""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache

import numpy as np
import torch

from torchsal.kernels.memory import may_keep_memory

Work = Callable[[], None]

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.py_object)
_THREAD = threading.local()


def keep_freed_memory() -> None:
    """Have glibc reuse the kernels' temporaries. `TORCHSAL_KEEP_HEAP=0` turns this off.

    glibc keeps freed memory in proportion to the largest block that it has seen freed, up to
    32 MiB. Without one such block, each chunk's temporaries are paged in anew, at twice the
    kernels' cost. Other allocators are unaffected.
    """
    if may_keep_memory():
        np.empty(31 * 2**20, np.uint8)


@cache
def openmp_team() -> Callable[[Work], None] | None:
    """A function that runs work on each of torch's OpenMP threads at once. The work may not raise.

    After each torch op those threads spin for some milliseconds, and would take the cores from any
    other pool. There is none without GNU's OpenMP symbols, or with `TORCHSAL_OPENMP=0`.
    """
    library = ctypes.CDLL(torch._C.__file__)
    if os.environ.get("TORCHSAL_OPENMP") == "0" or not hasattr(library, "GOMP_parallel_start"):
        return None
    start, end = library.GOMP_parallel_start, library.GOMP_parallel_end
    start.argtypes, start.restype = (_CALLBACK, ctypes.py_object, ctypes.c_uint), None
    end.argtypes, end.restype = (), None
    keep_state = ctypes.PYFUNCTYPE(ctypes.c_int)(("PyGILState_Ensure", ctypes.pythonapi))

    @_CALLBACK
    def enter(order: tuple[Work, bool]) -> None:
        work, lasts = order
        if lasts and not hasattr(_THREAD, "state"):
            # Or Python would build and free this thread's state at each call: 20 µs a thread.
            _THREAD.state = keep_state()
        work()

    def run(work: Work) -> None:
        # Only the main thread's team lasts as long as the process.
        order = work, threading.current_thread() is threading.main_thread()
        try:
            # The whole team, or OpenMP would end the spare threads and start them again.
            start(enter, order, torch.get_num_threads())
            work()
        finally:
            end()

    return run
