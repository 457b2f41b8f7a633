"""Runs jobs that release the GIL side by side, on torch's own OpenMP threads where it has them.

After each torch op those threads spin for some milliseconds, and would take the cores from any
other pool. Numba's pool would also abort forked DataLoader workers; these run one job, in place.
"""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch

_OPENMP = ctypes.CDLL(torch._C.__file__)
_THREAD = threading.local()


def run_together(jobs: Sequence[Callable[[], None]]) -> None:
    """Run every job, and raise the first error if any fails."""
    if len(jobs) == 1:
        jobs[0]()
    elif hasattr(_OPENMP, "GOMP_parallel_start"):
        _run_on_openmp(jobs)
    else:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: job(), jobs))


def _run_on_openmp(jobs: Sequence[Callable[[], None]]) -> None:
    waiting: deque[Callable[[], None]] = deque(jobs)
    errors: list[Exception] = []
    team_lasts = threading.current_thread() is threading.main_thread()

    def work(_: object = None) -> None:
        if team_lasts and not hasattr(_THREAD, "state"):
            # Or Python would build and free this thread's state at each call: 20 µs a thread.
            _THREAD.state = ctypes.pythonapi.PyGILState_Ensure()
        with suppress(IndexError):
            while True:
                job = waiting.popleft()
                try:
                    job()
                except Exception as error:  # cannot cross the C callback
                    errors.append(error)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(work)
    try:
        # The whole team, or OpenMP would end the spare threads and start them again.
        _OPENMP.GOMP_parallel_start(callback, None, torch.get_num_threads())
        work()
    finally:
        _OPENMP.GOMP_parallel_end()
    if errors:
        raise errors[0]
