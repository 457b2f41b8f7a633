"""Streaming images of mixed sizes through a detector, in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")

_MEGAPIXEL = 2**20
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


def prefetch(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map(function, items)`, in order, computed on threads a few items ahead of the consumer.

    With no workers it is computed in the consumer's thread.
    """
    if workers == 0:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batch_by_size(
    items: Iterable[Item], image_of: Callable[[Item], Tensor], batch_size: int
) -> Iterator[list[Item]]:
    """Group items into batches whose `(C, H, W)` images have one shape and dtype.

    An image of several megapixels takes as many of a batch's places. At most eight batches' worth
    wait for company; beyond that the bucket that has waited longest leaves as it is.
    """
    buckets: dict[Hashable, list[Item]] = {}
    held = 0

    def places(item: Item) -> int:
        return _places(image_of(item))

    def release(key: Hashable) -> list[Item]:
        nonlocal held
        batch = buckets.pop(key)
        held -= len(batch) * places(batch[0])
        return batch

    for item in items:
        key = (image_of(item).shape, image_of(item).dtype)
        buckets.setdefault(key, []).append(item)
        held += places(item)
        if (len(buckets[key]) + 1) * places(item) > batch_size:
            yield release(key)
        while held > _BATCHES_HELD * batch_size:
            yield release(next(iter(buckets)))
    yield from buckets.values()


def bundle(
    batches: Iterable[list[Item]], image_of: Callable[[Item], Tensor], batch_size: int
) -> Iterator[list[list[Item]]]:
    """Put consecutive batches together while they would fit in one."""
    waiting: list[list[Item]] = []
    held = 0
    for batch in batches:
        places = len(batch) * _places(image_of(batch[0]))
        if waiting and held + places > batch_size:
            yield waiting
            waiting, held = [], 0
        waiting.append(batch)
        held += places
    if waiting:
        yield waiting


def _places(image: Tensor) -> int:
    return max(1, image.shape[-2:].numel() // _MEGAPIXEL)


class Halving:
    """Applies a function to batches on a device, in smaller parts once memory has run out.

    `Halving(detector, device)(images)` is `detector(images.to(device))` without gradients. The
    part that fitted is remembered. If one image alone does not fit, the error is raised.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._max_values = math.inf

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        values = images.shape[1:].numel()
        while True:
            count = max(1, int(min(len(images), self._max_values / values)))
            try:
                parts = [self._function(part.to(self._device)) for part in images.split(count)]
                return parts[0] if len(parts) == 1 else torch.cat(parts)
            except (RuntimeError, MemoryError) as error:
                if count == 1 or not is_out_of_memory(error):
                    raise
                self._max_values = count // 2 * values


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. Torch's CPU allocator has no error type of its own."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "CPUAllocator" in str(error)
