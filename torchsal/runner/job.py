"""A job: plan batches from the files' headers, then read, compute and write each in a lane."""

import contextlib
import dataclasses
import errno
import itertools
import json
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from torchsal import __version__, batching, distributed
from torchsal.detectors.identity import identify
from torchsal.io.decode import read_image, read_size
from torchsal.io.original import RESERVE, Original, read_original
from torchsal.io.writers import PNG, Writer
from torchsal.kernels.memory import is_out_of_memory
from torchsal.runner import transparency
from torchsal.runner.coco import CocoFile
from torchsal.runner.inputs import Inputs, Task
from torchsal.runner.outputs import Claim, Outputs
from torchsal.runner.records import Annotations
from torchsal.runner.render import Renderer
from torchsal.runner.report import INTERRUPTED, Failure, Report, update_log

# After one of these, every later file would fail too.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
# One batch is read while another is on the GPU and a third is written.
_GPU_LANES = 3
_TASKS_A_TURN = 16  # planning one takes about as long as handing it to a thread


@dataclasses.dataclass(frozen=True)
class Job:
    """What to make of each image, and with what means."""

    detector: nn.Module
    render: Renderer
    device: torch.device
    output_size: int | None = None  # larger images are shrunk to this as they are read
    batch_size: int | None = None
    workers: int | None = None
    overwrite: bool = False
    writer: Writer[Any] = PNG

    def recipe(self) -> dict[str, Any]:
        """All that decides the outputs, as JSON gives it back."""
        settings = dataclasses.asdict(self.render) | vars(self.writer)
        recipe = {
            "torchsal": __version__,
            "detector": identify(self.detector),
            "write": {"class": type(self.render).__name__, **settings},
            "output_size": self.output_size,
        }
        return json.loads(json.dumps(recipe))


class _Work(NamedTuple):
    """An output under way. The tensors are filled in as it goes."""

    claim: Claim
    size: tuple[int, int]  # of the file
    source: Original = Original(torch.empty(0))
    saliency: Tensor = torch.empty(0)


_Outcome = Literal["kept", "written", "replaced"] | Failure


def run_job(
    job: Job,
    source: Path,
    folder: Path,
    listing: Iterable[bytes] | None = None,
    name: str | None = None,
) -> Report:
    """Bring the outputs in `folder` up to date with the images that `Inputs` finds.

    Every rank calls this, does its share, and gets the report of the whole job.

    Args:
        name: That of the job's one output: the file for a single image, or a COCO file.
    """
    with contextlib.closing(Inputs(source, listing, job.writer.suffix)) as inputs:
        # Also a barrier: nobody writes while another rank still searches the same folders.
        counts = distributed.gather(len(inputs))
        if len(set(counts)) > 1:
            return Report(stopped=f"the ranks found different numbers of images: {counts}")
        if not inputs and not inputs.failures:
            return Report(stopped=f"found no images in {source}, other than torchsal's own outputs")
        if name and isinstance(job.render, Annotations):
            report = _run_coco(job, inputs, folder / name)
        else:
            report = _run_ranks(job, inputs, folder, name)
    # A single named file may lie anywhere, such as among the outputs of another job.
    if distributed.rank() == 0 and (source.is_dir() or not name):
        with contextlib.suppress(OSError):  # Such as the full disk that stopped the job.
            report.log = update_log(folder, report.failures)
    return report


def _run_coco(job: Job, inputs: Inputs, path: Path) -> Report:
    coco = CocoFile(path, inputs, job.overwrite)
    try:
        coco.require_free()
    except FileExistsError as error:
        return Report(stopped=str(error))
    report = _run_ranks(job, inputs, coco.parts)
    if distributed.rank() == 0 and not report.stopped:
        try:
            coco.save(job.recipe(), {failure.name for failure in report.failures})
        except OSError as error:
            report.stopped = f"cannot write {path}: {error.strerror or error}"
    return report


def _run_ranks(job: Job, inputs: Inputs, folder: Path, name: str | None = None) -> Report:
    report = Report(failures=list(inputs.failures))
    share = len(range(distributed.rank(), len(inputs), distributed.world_size()))
    hidden = True if distributed.rank() else None  # None: shown on a terminal.
    outputs = Outputs(inputs.root, folder, job.writer, job.recipe(), job.overwrite, name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tqdm(total=share, unit="image", disable=hidden, leave=False) as progress:
            _Stream(job, outputs, report, progress).run(distributed.shard(inputs), share)
    except KeyboardInterrupt:
        report.stopped = INTERRUPTED
        return report  # The other ranks are leaving too, and may never answer.
    except OSError as error:
        report.stopped = f"cannot write to {folder}: {error.strerror}"
    return Report.merge(distributed.gather(report))


class _Stream:
    """Steps run on threads and return failures as values; only the calling thread keeps count.

    On the CPU each core is a lane. A GPU has a few lanes, which take turns on it and share the
    cores for their files.
    """

    def __init__(self, job: Job, outputs: Outputs, report: Report, progress: tqdm) -> None:
        self._job, self._outputs = job, outputs
        self._report, self._progress = report, progress
        self._on_cpu = job.device.type == "cpu"
        self._detector = job.detector.to(job.device)
        self._turn = contextlib.nullcontext() if self._on_cpu else threading.Lock()
        self._halving = batching.Halving(self._detect, attrgetter("source.image.shape"))
        self._each: Callable[..., Iterator[Any]] = map
        self._decoders = 1  # that a batch keeps busy at once

    def run(self, tasks: Iterator[Task], count: int) -> None:
        job = self._job
        workers = min(count, batching.default_workers() if job.workers is None else job.workers)
        batch_size = job.batch_size or batching.default_batch_size(job.device)
        lanes = workers
        with _threads_shared_by(max(1, workers)), contextlib.ExitStack() as pools:
            if self._on_cpu:  # A short job has a batch for each lane.
                batch_size = min(batch_size, max(1, count // max(1, workers)))
            elif workers:
                lanes, self._each = _GPU_LANES, pools.enter_context(ThreadPoolExecutor(workers)).map
                self._decoders = workers

            def stage(*arguments: Any) -> Iterator[Any]:
                results = pools.enter_context(contextlib.closing(batching.prefetch(*arguments)))
                return self._unsettled(itertools.chain.from_iterable(results))

            turns = iter(lambda: list(itertools.islice(tasks, _TASKS_A_TURN)), [])
            works = stage(lambda turn: list(map(self._plan, turn)), turns, workers)
            batches = batching.batch_by_size(
                works, self._held_size, batch_size, mixed=not self._on_cpu
            )
            for _ in stage(self._make, batches, lanes, self._bytes):
                pass

    def _unsettled(self, results: Iterable[_Work | _Outcome]) -> Iterator[_Work]:
        """Pass work on, and count what has ended."""
        report = self._report
        for result in results:
            if isinstance(result, _Work):
                yield result
                continue
            if isinstance(result, Failure):
                report.failures.append(result)
                self._progress.set_postfix(failed=len(report.failures), refresh=False)
            report.kept += result == "kept"
            report.written += result in ("written", "replaced")
            report.replaced += result == "replaced"
            self._progress.update()

    def _plan(self, task: Task) -> _Work | _Outcome:
        try:
            claim = self._outputs.claim(task)
            return _Work(claim, read_size(claim.source)) if claim else "kept"
        except OSError as error:
            return self._failure(task, error)

    def _held_size(self, work: _Work) -> tuple[int, int]:
        """About the most that is left of an image once it is read."""
        job, (height, width) = self._job, work.size
        scale = (RESERVE + 1) * job.render.scale(height, width)
        scale = min(1, job.output_size / max(work.size) if job.output_size else scale)
        return math.ceil(height * scale), math.ceil(width * scale)

    def _bytes(self, batch: Sequence[_Work]) -> int:
        decoding = 8 * sum(sorted(math.prod(work.size) for work in batch)[-self._decoders :])
        held = sum(math.prod(self._held_size(work)) for work in batch)
        return max(decoding, self._job.render.bytes_a_pixel * held)

    def _make(self, batch: Sequence[_Work]) -> list[_Work | _Outcome]:
        results = list(self._each(self._read, batch))
        works = [result for result in results if isinstance(result, _Work)]
        failures = [result for result in results if isinstance(result, Failure)]
        return [*failures, *self._each(self._write, self._compute(works) if works else [])]

    def _read(self, work: _Work) -> _Work | Failure:
        render, longest, path = self._job.render, self._job.output_size, work.claim.source
        try:
            if render.uses_original:
                source = read_original(path, longest, render.scale(*work.size))
            else:
                source = Original(read_image(path, max_size=longest, keep_alpha=render.uses_alpha))
        except (OSError, MemoryError) as error:
            return self._failure(work.claim.task, error)
        return work._replace(source=source)

    def _compute(self, works: Sequence[_Work]) -> list[_Work | Failure]:
        try:
            with self._turn, torch.no_grad():
                if self._job.device.type == "cuda":
                    torch.cuda.set_device(self._job.device)  # Each thread has its own.
                return list(itertools.chain.from_iterable(self._halving(works)))
        except Exception as error:  # One odd image must not end a job at the same place each time.
            if isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error):
                raise  # The device is unusable from here on.
            if len(works) == 1:
                return [self._failure(works[0].claim.task, error)]
        return [result for work in works for result in self._compute([work])]

    def _detect(self, works: Sequence[_Work]) -> list[_Work]:
        alike: dict[Any, list[_Work]] = {}
        for work in works:
            image = work.source.image
            alike.setdefault((image.shape[1:], image.dtype), []).append(work)
        images = [_stack(group).to(self._job.device) for group in alike.values()]
        maps = self._detector(images) if len(images) > 1 else [self._detector(images[0])]
        return [
            work._replace(saliency=saliency)
            for group, batch in zip(alike.values(), maps, strict=True)
            for work, saliency in zip(group, batch.cpu(), strict=True)
        ]

    def _write(self, work: _Work | Failure) -> _Outcome:
        if isinstance(work, Failure):
            return work
        try:
            saliency = transparency.with_shape(work.source.image, work.saliency)
            replaced = self._outputs.save(work.claim, self._job.render(work.source, saliency))
        except Exception as error:
            folder = self._outputs.folder
            read_only = isinstance(error, PermissionError) and not os.access(folder, os.W_OK)
            if read_only or getattr(error, "errno", None) in _DISK_ERRORS:
                raise
            return self._failure(work.claim.task, error)
        return "replaced" if replaced else "written"

    def _failure(self, task: Task, error: Exception) -> Failure:
        name, reason = Failure.of(task.image, error)
        is_left_out = isinstance(self._job.render, Annotations)  # of the COCO file
        stale = not (is_left_out or isinstance(error, FileExistsError))
        stale = stale and self._outputs.has_earlier(task)
        return Failure(name, f"{reason}; its output from an earlier run stays" if stale else reason)


def _stack(works: Sequence[_Work]) -> Tensor:
    images = [transparency.flatten(work.source.image) for work in works]
    return images[0][None] if len(images) == 1 else torch.stack(images)


@contextlib.contextmanager
def _threads_shared_by(workers: int) -> Iterator[None]:
    """Divide torch's threads among the workers: idle OpenMP threads would spin on their cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // workers))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
