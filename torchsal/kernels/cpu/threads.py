"""Runs jobs that release the GIL side by side, on torch's own OpenMP threads where it has them.

After each torch op those threads spin for some milliseconds, and would take the cores from any
other pool. Numba's pool would also abort forked DataLoader workers; these run one job, in place.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

_OPENMP = ctypes.CDLL(torch._C.__file__)
_THREAD = threading.local()


class _Team(NamedTuple):
    jobs: Iterator[Callable[[], None]]
    errors: list[Exception]
    lasts: bool  # as long as the process


def free_threads() -> int:
    """How many threads this caller may use: only its own, if it is itself a job of a team."""
    return 1 if getattr(_THREAD, "in_team", False) else torch.get_num_threads()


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
    team = _Team(iter(jobs), [], threading.current_thread() is threading.main_thread())
    try:
        # The whole team, or OpenMP would end the spare threads and start them again.
        _OPENMP.GOMP_parallel_start(_WORK, ctypes.py_object(team), torch.get_num_threads())
        _work(team)
    finally:
        _OPENMP.GOMP_parallel_end()
    if team.errors:
        raise team.errors[0]


def _work(team: _Team) -> None:
    if team.lasts and not hasattr(_THREAD, "state"):
        # Or Python would build and free this thread's state at each call: 20 µs a thread.
        _THREAD.state = ctypes.pythonapi.PyGILState_Ensure()
    try:
        _THREAD.in_team = True
        for job in team.jobs:
            job()
    except Exception as error:  # cannot cross the C callback
        team.errors.append(error)
    finally:
        _THREAD.in_team = False


_WORK = ctypes.CFUNCTYPE(None, ctypes.py_object)(_work)
