"""Sharing a job among the processes that `torchrun` starts. In one process, these do nothing."""

import contextlib
import datetime
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist

Item = TypeVar("Item")

# Ranks meet only at the start and the end, and one may finish long before another.
_TIMEOUT = datetime.timedelta(days=7)


@contextlib.contextmanager
def process_group() -> Iterator[None]:
    """Join torchrun's group for the length of the block, over gloo: only small objects travel."""
    launched = "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if not launched or joined():
        yield
        return
    dist.init_process_group("gloo", timeout=_TIMEOUT)
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    """This process's number. Rank 0 speaks for the job."""
    return dist.get_rank() if joined() else 0


def world_size() -> int:
    """The number of processes."""
    return dist.get_world_size() if joined() else 1


def shard(items: Iterable[Item]) -> Iterator[Item]:
    """This rank's part of items that every rank lists in the same order."""
    return itertools.islice(items, rank(), None, world_size())


def gather(value: Item) -> list[Item]:
    """Every rank's value, in rank order, on every rank. All ranks must call it."""
    if not joined():
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def local_device(requested: str | torch.device | None = None) -> torch.device:
    """This rank's device, by default a GPU if there is one.

    That is the current one, if the program chose any but the first. Else ranks take theirs in turn.
    """
    device = torch.device(requested or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and device.index is None and torch.cuda.is_available():
        by_rank = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        return torch.device("cuda", torch.cuda.current_device() or by_rank)
    return device


def joined() -> bool:
    """Whether this process is in a group."""
    return dist.is_available() and dist.is_initialized()
