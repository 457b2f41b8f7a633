"""Streaming images of mixed sizes through a detector, in bounded memory."""

import contextlib
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

import torch

from torchsal.kernels.memory import is_out_of_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

#: An image's dimensions, which end in its height and width.
Shape = tuple[int, ...]

#: What the images in flight may take together. One that needs more goes alone.
BUDGET_BYTES = 1_500_000_000

_MEGAPIXEL = 2**20
_MOST_PIXELS = 16 * _MEGAPIXEL  # in a batch
_BATCHES_HELD = 8
_MOST_WORKERS = 16


def default_workers() -> int:
    """This process's share of the cores that it may use, up to as many as the GIL keeps busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(share, _MOST_WORKERS))


def default_batch_size(device: torch.device) -> int:
    """A batch that suits the CPU's caches, or fills an accelerator."""
    return 8 if device.type == "cpu" else 64


@contextlib.contextmanager
def threads_shared_by(workers: int) -> Iterator[None]:
    """Divide torch's threads among the workers: idle OpenMP threads would spin on their cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // workers))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def prefetch(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    bytes_of: Callable[[Item], int] = lambda item: 0,
) -> Generator[Result, None, None]:
    """`map(function, items)`, in order, computed on threads a few items ahead of the consumer.

    The items under way cost at most `BUDGET_BYTES`. With no workers the consumer's thread computes.
    """
    if workers == 0:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    costs: deque[int] = deque()
    try:
        for item in items:
            costs.append(bytes_of(item))
            while pending and (len(pending) >= 2 * workers or sum(costs) > BUDGET_BYTES):
                costs.popleft()
                yield pending.popleft().result()
            pending.append(pool.submit(function, item))
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batch_by_size(
    items: Iterable[Item], shape_of: Callable[[Item], Shape], batch_size: int, mixed: bool = False
) -> Iterator[list[Item]]:
    """Group items into batches of one shape.

    An image of several megapixels takes as many of a batch's places. At most eight batches' worth
    wait for company; beyond that the shape that has waited longest leaves as it is.

    Args:
        mixed: Fill up a batch that leaves early with other shapes. That suits a GPU, where a call
            costs as much as a hundred images.
    """
    waiting: dict[Shape, list[Item]] = {}
    held = 0.0

    def share(shape: Shape) -> float:
        pixels = shape[-2] * shape[-1]
        return max(max(1, pixels // _MEGAPIXEL) / batch_size, pixels / _MOST_PIXELS)

    def load(shape: Shape) -> float:
        return len(waiting[shape]) * share(shape)

    def release(first: Shape, fill: bool) -> list[Item]:
        nonlocal held
        batch: list[Item] = []
        room = 1.0
        for shape in list(waiting) if fill else [first]:
            if batch and not _fits(load(shape), room):
                continue
            room -= load(shape)
            batch += waiting.pop(shape)
        held -= 1 - room
        return batch

    for item in items:
        shape = shape_of(item)
        waiting.setdefault(shape, []).append(item)
        held += share(shape)
        if not _fits(share(shape), 1 - load(shape)):
            yield release(shape, fill=False)
        while not _fits(held, _BATCHES_HELD):
            yield release(next(iter(waiting)), mixed)
    while waiting:
        yield release(next(iter(waiting)), mixed)


def _fits(share: float, room: float) -> bool:
    return share <= room + 1e-6


class Halving(Generic[Item, Result]):
    """Applies a function to batches, in smaller parts once memory has run out.

    The part that fitted is remembered. If one item alone does not fit, the error is raised.
    """

    def __init__(
        self, function: Callable[[Sequence[Item]], Result], shape_of: Callable[[Item], Shape]
    ) -> None:
        self._function, self._shape_of = function, shape_of
        self._most_values = math.inf

    def __call__(self, batch: Sequence[Item]) -> list[Result]:
        """The function's result for each part, in order."""
        values = sum(math.prod(self._shape_of(item)) for item in batch)
        if len(batch) == 1 or values <= self._most_values:
            try:
                return [self._function(batch)]
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
                self._most_values = values - 1
        # Outside the handler, whose traceback would keep the failed call's memory.
        return self(batch[: len(batch) // 2]) + self(batch[len(batch) // 2 :])
