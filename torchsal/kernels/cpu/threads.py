"""Runs jobs that release the GIL side by side, on torch's own OpenMP threads where it has them.

Numba's pool would abort forked DataLoader workers; these run one job, in place.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

import torch

from torchsal.kernels.cpu.process import Work, openmp_team

_THREAD = threading.local()


def free_threads() -> int:
    """How many threads this caller may use: only its own, if it is itself a job of a team."""
    return 1 if getattr(_THREAD, "in_team", False) else torch.get_num_threads()


def run_together(jobs: Sequence[Work]) -> None:
    """Run every job, and raise the first error if any fails."""
    if len(jobs) == 1:
        jobs[0]()
        return
    waiting, errors, caller = deque(jobs), [], threading.get_ident()

    def work() -> None:
        # From opposite ends, so that from kernel to kernel the caller's images stay in its cache.
        take = waiting.popleft if threading.get_ident() == caller else waiting.pop
        try:
            _THREAD.in_team = True
            for job in _until_empty(take):
                job()
        except Exception as error:  # cannot cross OpenMP's callback
            errors.append(error)
        finally:
            _THREAD.in_team = False

    (openmp_team() or _pool_team)(work)
    if errors:
        raise errors[0]


def _until_empty(take: Callable[[], Work]) -> Iterator[Work]:
    with suppress(IndexError):
        while True:
            yield take()


def _pool_team(work: Work) -> None:
    helpers = [_pool(os.getpid()).submit(work) for _ in range(torch.get_num_threads() - 1)]
    try:
        work()
    finally:
        wait([helper for helper in helpers if not helper.cancel()])


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process: a forked child has its parent's pool, but none of the threads."""
    return ThreadPoolExecutor(os.cpu_count(), "torchsal")
