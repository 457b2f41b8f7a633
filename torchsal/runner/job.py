"""Streaming a job's images through three overlapping stages: read, compute, write."""

import contextlib
import dataclasses
import errno
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from torchsal import __version__, distributed
from torchsal.batching import (
    Halving,
    batch_by_size,
    bundle,
    default_batch_size,
    default_workers,
    prefetch,
)
from torchsal.io import read_image
from torchsal.io.marks import Mark
from torchsal.runner.inputs import Inputs, Task
from torchsal.runner.render import Renderer, to_picture
from torchsal.runner.report import INTERRUPTED, Failure, Report, update_log
from torchsal.runner.store import Store

# After one of these, every later file would fail too.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


@dataclasses.dataclass(frozen=True)
class Job:
    """What to make of each image, and with what means. `max_size` shrinks images as read."""

    detector: nn.Module
    render: Renderer
    device: torch.device
    max_size: int | None = None
    batch_size: int | None = None
    workers: int | None = None

    def recipe(self) -> str:
        """All that decides the pictures, as a line of text."""
        detector = " ".join(repr(self.detector).split())
        return f"torchsal {__version__}: {self.render} of {detector} at {self.max_size}"


class _Work(NamedTuple):
    """A task under way. Its pixels are the image's, and after computing the output's."""

    task: Task
    mark: Mark
    pixels: Tensor


_pixels = attrgetter("pixels")


def run_job(job: Job, source: Path, folder: Path, listing: Iterable[bytes] | None = None) -> Report:
    """Bring the outputs in `folder` up to date with the images that `Inputs` finds.

    Every rank calls this, does its share, and gets the report of the whole job.
    """
    with contextlib.closing(Inputs(source, listing)) as inputs:
        # Also a barrier: nobody writes while another rank still searches the same folders.
        counts = distributed.gather(len(inputs))
        if len(set(counts)) > 1:
            return Report(stopped=f"the ranks found different numbers of images: {counts}")
        if not inputs and not inputs.failures:
            return Report(stopped=f"found no images in {source}, other than torchsal's own outputs")
        report = _run_share(job, inputs, folder)
    # After an interrupt the other ranks are leaving too, and may never answer.
    if report.stopped != INTERRUPTED:
        report = Report.merge(distributed.gather(report))
    if distributed.rank() == 0:
        with contextlib.suppress(OSError):  # Such as the full disk that stopped the job.
            report.log = update_log(folder, report.failures)
    return report


def _run_share(job: Job, inputs: Inputs, folder: Path) -> Report:
    report = Report(failures=list(inputs.failures))
    share = len(range(distributed.rank(), len(inputs), distributed.world_size()))
    hidden = True if distributed.rank() else None  # None: shown on a terminal.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tqdm(total=share, unit="image", disable=hidden, leave=False) as progress:
            stream = _Stream(job, Store(inputs.root, folder, job.recipe()), report, progress)
            stream.run(distributed.shard(inputs))
    except KeyboardInterrupt:
        report.stopped = INTERRUPTED
    except OSError as error:
        report.stopped = f"cannot write to {folder}: {error.strerror}"
    return report


class _Stream:
    """Stages run on threads and return failures as values; only the calling thread keeps count."""

    def __init__(self, job: Job, store: Store, report: Report, progress: tqdm) -> None:
        self._detector = detector = job.detector.to(job.device)
        self._job = job
        self._make = Halving(lambda images: job.render(images, detector(images)), job.device)
        self._store = store
        self._report = report
        self._progress = progress

    def run(self, tasks: Iterable[Task]) -> None:
        workers = default_workers() if self._job.workers is None else self._job.workers
        batch_size = self._job.batch_size or default_batch_size(self._job.device)
        # Each CPU core takes whole batches. A GPU takes them from one thread, and takes those of
        # rare sizes together, since a call costs it as much as a hundred images.
        on_cpu = self._job.device.type == "cpu"
        lanes, bundle_size = (workers, 1) if on_cpu else (min(workers, 1), batch_size)
        with _threads_shared_by(max(1, workers)), contextlib.ExitStack() as pools:

            def stage(step: Callable, items: Iterable, threads: int) -> Iterator:
                return pools.enter_context(contextlib.closing(prefetch(step, items, threads)))

            images = self._unsettled(stage(self._read, tasks, workers))
            bundles = bundle(batch_by_size(images, _pixels, batch_size), _pixels, bundle_size)
            computed = chain.from_iterable(stage(self._compute, bundles, lanes))
            for _ in self._unsettled(stage(self._write, self._unsettled(computed), workers)):
                self._report.written += 1
                self._progress.update()

    def _unsettled(self, outcomes: Iterable[_Work | Failure | None]) -> Iterator[_Work]:
        """Pass work on, and count what ends here: failures, and outputs that are current."""
        for outcome in outcomes:
            if isinstance(outcome, _Work):
                yield outcome
                continue
            if outcome is None:
                self._report.kept += 1
            else:
                self._report.failures.append(outcome)
                self._progress.set_postfix(failed=len(self._report.failures), refresh=False)
            self._progress.update()

    def _read(self, task: Task) -> _Work | Failure | None:
        try:
            mark = self._store.claim(task)
            if mark is None:
                return None
            image = read_image(self._store.root / task.image, max_size=self._job.max_size)
        except (OSError, ValueError, MemoryError) as error:
            return Failure.of(task.image, error)
        return _Work(task, mark, image)

    def _compute(self, batches: list[list[_Work]]) -> list[_Work | Failure]:
        if self._job.device.type == "cuda":
            torch.cuda.set_device(self._job.device)  # Each thread has its own current device.
        works = list(chain.from_iterable(batches))
        try:
            outputs = self._outputs([torch.stack(list(map(_pixels, batch))) for batch in batches])
        except torch.AcceleratorError:  # The device is unusable from here on.
            raise
        except Exception as error:  # One odd image must not end a job at the same place each time.
            if len(batches) == 1:
                return [Failure.of(work.task.image, error) for work in works]
        else:
            return [work._replace(pixels=x) for work, x in zip(works, outputs, strict=True)]
        # Outside the handler, whose traceback would keep the failed call's memory.
        return [outcome for batch in batches for outcome in self._compute([batch])]

    @torch.no_grad()
    def _outputs(self, batches: list[Tensor]) -> list[Tensor]:
        if len(batches) == 1:
            return list(self._make(batches[0]).cpu())
        batches = [images.to(self._job.device) for images in batches]
        pictures = list(map(self._job.render, batches, self._detector(batches)))
        return [pixels for batch in pictures for pixels in batch.cpu()]

    def _write(self, work: _Work) -> _Work | Failure:
        try:
            self._store.save(work.task, to_picture(work.pixels), work.mark)
        except OSError as error:
            if error.errno in _DISK_ERRORS:
                raise
            return Failure.of(work.task.image, error)
        return work


@contextlib.contextmanager
def _threads_shared_by(workers: int) -> Iterator[None]:
    """Divide torch's threads among the workers: idle OpenMP threads would spin on their cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // workers))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
