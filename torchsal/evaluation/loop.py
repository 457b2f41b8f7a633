"""The one pass over a dataset: read in order of size, batch, add each noise, and score."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from statistics import median_high
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

from torchsal import batching, distributed
from torchsal.evaluation.checkpoint import Checkpoint, Key
from torchsal.evaluation.experiment import FILE_ERRORS, Experiment, Sample, add_noise
from torchsal.evaluation.methods import is_reentrant
from torchsal.evaluation.record import digest, fingerprint, versions
from torchsal.evaluation.result import Evaluation
from torchsal.evaluation.scoring import score_batch, shape_of
from torchsal.evaluation.shard import Shard, merge
from torchsal.kernels.memory import is_out_of_memory
from torchsal.metrics.scores import Statistics
from torchsal.ops.backend import current_backend, use_backend
from torchsal.segment.regions import climbs_on, find_modes, label_modes

# About what a pixel takes, in bytes.
_READING, _SCORING = 16, 80


class Options(NamedTuple):
    """How the work is done. `evaluate` describes the fields."""

    segment: bool
    device: torch.device
    batch_size: int
    workers: int
    sharded: bool
    progress: bool
    checkpoint: Checkpoint | None


class _Job(NamedTuple):
    noise: float
    batch: Sequence[Sample]

    def bytes(self) -> int:
        return _SCORING * sum(sample.image[0].numel() for sample in self.batch)


_Scored = tuple[float, Sequence[Sample], dict[str, Statistics]]


class Pass:
    """Scores this rank's share of an experiment's images.

    On the CPU each core is a lane that scores batches, if the methods allow that. Otherwise the
    caller's thread scores, and the cores prepare its batches.
    """

    def __init__(
        self, experiment: Experiment, levels: Sequence[float], options: Options, name: str
    ) -> None:
        self._experiment, self._levels, self._options = experiment, levels, options
        self._name, self._backend = name, current_backend()
        self._pool = experiment.fixation_pool() if experiment.has_fixations else None
        self._segment = options.segment and not experiment.has_fixations
        # A GPU finds modes faster than a core labels them, so there all cores segment ahead.
        self._segments_ahead = self._segment and climbs_on(options.device)
        self._recipes = self._all_recipes() if options.checkpoint else {}
        everything = range(len(experiment.names))
        self._shard = Shard(list(distributed.shard(everything) if options.sharded else everything))

    def run(self) -> list[Evaluation]:
        """The result at each level of noise."""
        options, shard = self._options, self._shard
        hidden = not options.progress or distributed.rank() > 0 or None  # None: on a terminal.
        total = len(shard.positions) * len(self._levels)
        with (
            tqdm(desc=self._name, total=total, unit="image", leave=False, disable=hidden) as bar,
            contextlib.ExitStack() as threads,
        ):
            for noise, batch, statistics in self._stream(threads):
                shard.add(noise, [sample.position for sample in batch], statistics)
                bar.update(len(batch))
        shards = distributed.gather(shard) if options.sharded else [shard]
        return merge(self._experiment, self._levels, shards, self._name)

    def _stream(self, threads: contextlib.ExitStack) -> Iterator[_Scored]:
        """Chain the stages. Each holds a few items at a time, within a budget of bytes."""
        device, workers = self._options.device, self._options.workers
        sizes = {position: self._experiment.size(position) for position in self._shard.positions}
        lanes = self._lanes([height * width for height, width in sizes.values()])
        if (busy := workers if climbs_on(device) else lanes) > 1:
            threads.enter_context(batching.threads_shared_by(busy))
        if self._segments_ahead:  # Or all threads would compile the kernels at once.
            find_modes(torch.zeros(3, 2, 2), device)
        each = threads.enter_context(ThreadPoolExecutor(workers)).map if workers else map

        def stage(*arguments: Any) -> Iterator[Any]:
            return threads.enter_context(contextlib.closing(batching.prefetch(*arguments)))

        def prepare(job: _Job) -> _Job:
            return _Job(job.noise, list(each(partial(self._prepare, job.noise), job.batch)))

        by_size = sorted(sizes, key=sizes.__getitem__)
        samples = stage(self._read, by_size, workers, lambda p: _READING * math.prod(sizes[p]))
        # A short pass has a batch for each lane.
        batch_size = min(self._options.batch_size, max(1, len(sizes) // max(1, lanes)))
        mixed = device.type != "cpu"
        batches = batching.batch_by_size(filter(None, samples), shape_of, batch_size, mixed)
        jobs: Iterator[_Job] = (_Job(noise, batch) for batch in batches for noise in self._levels)
        if self._segments_ahead or any(self._levels):
            jobs = stage(prepare, jobs, min(workers, 1 if lanes else 2), _Job.bytes)
        scorers = {x: batching.Halving(partial(self._score, x), shape_of) for x in self._levels}
        scored = stage(lambda job: scorers[job.noise](job.batch), jobs, lanes, _Job.bytes)
        return filter(None, chain.from_iterable(scored))

    def _lanes(self, pixels: Sequence[int]) -> int:
        """How many threads score; none if the caller's does, with all of torch's own."""
        methods = self._experiment.methods.values()
        if self._options.device.type != "cpu" or not all(map(is_reentrant, methods)):
            return 0
        fitting = batching.BUDGET_BYTES // (_SCORING * max(1, median_high(pixels or [0])))
        lanes = min(self._options.workers, len(pixels), fitting)
        return lanes if lanes > 1 else 0

    def _read(self, position: int) -> Sample | None:
        try:
            sample = self._experiment.load(position)
        except FILE_ERRORS as error:
            self._shard.failures[position] = str(error)
            return None
        self._shard.note(sample, self._experiment.names[position])
        return sample

    def _prepare(self, noise: float, sample: Sample) -> Sample:
        image = add_noise(sample.image, noise, self._experiment.names[sample.position])
        sample = sample._replace(image=image)
        if not self._segments_ahead or self._is_kept(noise, sample):
            return sample
        try:
            modes = find_modes(image.detach(), self._options.device)
            return sample._replace(regions=label_modes(modes))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            return sample  # Scoring tries again, and reports a failure.

    def _score(self, noise: float, batch: Sequence[Sample]) -> _Scored | None:
        try:
            with use_backend(self._backend):
                return noise, batch, self._statistics(noise, batch)
        except (RuntimeError, MemoryError) as error:
            if len(batch) > 1 or not is_out_of_memory(error):
                raise
            self._shard.failures[batch[0].position] = f"out of memory: {error}"
            return None

    def _statistics(self, noise: float, batch: Sequence[Sample]) -> dict[str, Statistics]:
        """By label: from the checkpoint, if that has the whole batch, or else computed."""
        labels, checkpoint = list(self._experiment.methods), self._options.checkpoint
        score = partial(score_batch, self._experiment, pool=self._pool, segment=self._segment)
        if not checkpoint:
            return score(labels, batch)

        def anew(label: str, number: int) -> Statistics:
            return score([label], [batch[number]])[label]

        keys = {label: self._key(label, noise, batch) for label in labels}
        recalled = {label: checkpoint.recall(keys[label], partial(anew, label)) for label in labels}
        kept = {label: statistics for label, statistics in recalled.items() if statistics}
        if missing := [label for label in labels if label not in kept]:
            kept |= score(missing, batch)
            checkpoint.save([(keys[label], kept[label]) for label in missing])
        return kept

    def _is_kept(self, noise: float, sample: Sample) -> bool:
        checkpoint = self._options.checkpoint
        keys = (self._key(label, noise, [sample]) for label in self._experiment.methods)
        return checkpoint is not None and all(map(checkpoint.has, keys))

    def _key(self, label: str, noise: float, batch: Sequence[Sample]) -> Key:
        inputs = ([self._shard.digests[s.position], s.saved.get(label)] for s in batch)
        return Key(digest([self._recipes[label], noise]), list(map(digest, inputs)))

    def _all_recipes(self) -> dict[str, str]:
        """By label, a digest of all that decides its statistics, but for the noise and the item."""
        pool = [self._pool.points, self._pool.sizes] if self._pool else []
        common = digest(
            [versions(), self._options.device.type, self._backend, self._segment, *pool]
        )
        methods = self._experiment.methods.items()
        return {label: digest([common, fingerprint(method)]) for label, method in methods}
