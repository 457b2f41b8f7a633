"""The one pass over a dataset."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from torchsal import batching, distributed
from torchsal.datasets import Gaze
from torchsal.datasets.base import listing
from torchsal.detectors import settings
from torchsal.evaluation.experiment import FILE_ERRORS, Experiment, Methods, Sample
from torchsal.evaluation.kinds import kinds_of_object
from torchsal.evaluation.result import Evaluation
from torchsal.kernels.memory import is_out_of_memory
from torchsal.metrics import FixationPool
from torchsal.metrics.fixations import FixationComparison, FixationTruth
from torchsal.metrics.masks import mask_statistics
from torchsal.metrics.objects import ObjectComparison, ObjectTruth
from torchsal.metrics.scores import Statistics, concatenate
from torchsal.ops.maps import stretch
from torchsal.segment import mean_shift_regions, salient_regions
from torchsal.segment.regions import climbs_on, find_modes, label_modes

_SEGMENTING = 5  # takes this many times the memory of loading


def evaluate(
    methods: Methods,
    dataset: Any,
    *,
    noise: float = 0.0,
    segment: bool = True,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    sharded: bool = False,
    progress: bool = False,
) -> Evaluation:
    """Score several methods on a dataset, reading each image once.

    An image whose files cannot be used is left out for all methods, with a warning that names it.

    Args:
        methods: Names of detectors; or, by a label of your choice: a name, a detector, any function
            from float `(B, 3, H, W)` images in [0, 1] to `(B, 1, H, W)` maps, or `SavedMaps`.
        dataset: One of `torchsal.datasets`, any sequence of such pairs, or a `Subset` of either.
        noise: The sigma of Gaussian noise on the images, as a share of the dynamic range.
        segment: Also score mean-shift masks, if the dataset has masks.
        device: Where maps are computed and scored; by default the current GPU, if any. A
            module of yours that has weights must be there already.
        batch_size: Images computed at once; by default what suits the device.
        workers: Threads that read files; by default one a core.
        sharded: Share the images among the ranks of `torch.distributed`. All must call, and all
            get the whole result.
        progress: Show a progress bar on a terminal.

    Returns:
        The scores by label and by metric, as a mapping that also holds intervals and curves.

    Raises:
        TypeError: A method or an item is not of such a kind.
        ValueError: No image could be scored, every mask is empty, or a method gave no maps.
        RuntimeError: `sharded` without a process group.

    Example:
        >>> image = torch.zeros(3, 60, 80)
        >>> image[0, 20:40, 10:30] = 1
        >>> scores = evaluate(["msnr"], [(image, image[:1] > 0)])
        >>> scores["msnr"]["max_f"] > 0.9
        True
    """
    if sharded and not distributed.joined():
        raise RuntimeError(
            "sharded=True needs a process group: call torch.distributed.init_process_group first"
        )
    experiment = Experiment(methods, dataset, noise, distributed.local_device(device))
    pool = experiment.fixation_pool() if experiment.has_fixations else None
    everything = range(len(experiment.names))
    positions = list(distributed.shard(everything) if sharded else everything)
    if batch_size is None:
        batch_size = batching.default_batch_size(experiment.device)
    workers = batching.default_workers() if workers is None else workers
    settings.integer("batch_size", batch_size)
    settings.integer("workers", workers, low=0)

    shard = _Shard()
    # A GPU finds modes faster than a core labels them, and a batch may be one image. So there each
    # reader segments its own images. On the CPU, one image keeps every core busy.
    early = segment and pool is None and climbs_on(experiment.device)
    samples = shard.read(experiment, positions, workers, early)
    score = batching.Halving(lambda batch: _score(experiment, batch, pool, segment), _shape)
    shown = progress and distributed.rank() == 0
    with tqdm(total=len(positions), unit="image", leave=False, disable=not shown or None) as bar:
        for batch in batching.batch_by_size(samples, _shape, batch_size):
            shard.score(score, batch)
            bar.update(len(batch))
    return _merge(experiment, distributed.gather(shard) if sharded else [shard])


def _shape(sample: Sample) -> batching.Shape:
    return sample.image.shape


@dataclass
class _Shard:
    """What one process found, in the order in which it scored its images."""

    positions: list[int] = field(default_factory=list)
    parts: list[dict[str, Statistics]] = field(default_factory=list)  # each by label
    failures: dict[int, str] = field(default_factory=dict)
    resized: list[tuple[int, str]] = field(default_factory=list)
    empty: set[int] = field(default_factory=set)
    kinds: dict[int, list[str]] = field(default_factory=dict)  # of object

    def read(
        self, experiment: Experiment, positions: Iterable[int], workers: int, segment: bool
    ) -> Iterator[Sample]:
        def attempt(position: int) -> Sample | None:
            try:
                sample = experiment.load(position)
            except FILE_ERRORS as error:
                self.failures[position] = str(error)
                return None
            truth = sample.truth
            if not (truth.fixations if isinstance(truth, Gaze) else truth).any():
                self.empty.add(position)
            elif not isinstance(truth, Gaze):
                self.kinds[position] = kinds_of_object(truth)
            return _with_regions(sample, experiment.device) if segment else sample

        def cost(position: int) -> int:
            return experiment.bytes_to_load(position) * (_SEGMENTING if segment else 1)

        if segment:  # Or all readers would compile the kernels at once.
            find_modes(torch.zeros(3, 2, 2), experiment.device)
        loaded = batching.prefetch(attempt, positions, workers, cost)
        for sample in filter(None, loaded):
            for label, saved in sample.saved.items():
                if saved.shape[-2:] != sample.image.shape[-2:]:
                    self.resized.append((sample.position, label))
            yield sample

    def score(self, score: batching.Halving, batch: Sequence[Sample]) -> None:
        """Keep a batch's statistics. Its images have one size, so all fit alone or none does."""
        try:
            self.parts += score(batch)
            self.positions += [sample.position for sample in batch]
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self.failures |= {sample.position: f"out of memory: {error}" for sample in batch}


def _with_regions(sample: Sample, device: torch.device) -> Sample:
    try:
        return sample._replace(regions=label_modes(find_modes(sample.image.detach(), device)))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return sample  # `_score` tries again, and reports a failure.


def _score(
    experiment: Experiment, batch: Sequence[Sample], pool: FixationPool | None, segment: bool
) -> dict[str, Statistics]:
    """Each method's statistics of a batch. What depends on the truth alone is computed once."""

    def stacked(tensors: Iterable[Any]) -> Tensor:
        return torch.stack(list(tensors)).to(experiment.device)

    def against_fixations(maps: Tensor) -> Statistics:
        return FixationComparison(maps, gaze).statistics(density)

    def against_masks(maps: Tensor) -> Statistics:
        comparison = ObjectComparison(maps, truth)
        if regions is None:
            return comparison.statistics()
        saliency = stretch(comparison.levels[:, None].float())
        return comparison.statistics() | mask_statistics(salient_regions(saliency, regions), masks)

    images = experiment.images(batch)
    if pool is not None:
        fixations, density = (stacked(sample.truth[part] for sample in batch) for part in (0, 1))
        gaze, compare = FixationTruth(fixations, pool), against_fixations
    else:
        masks = stacked(sample.truth for sample in batch)
        truth, compare = ObjectTruth(masks), against_masks
        regions: Tensor | None = None
        if all(sample.regions is not None for sample in batch):
            regions = stacked(sample.regions for sample in batch)[:, None]
        elif segment:
            regions = mean_shift_regions(images)
    return {
        label: concatenate([compare(experiment.maps(label, batch, images))])
        for label in experiment.methods
    }


def _merge(experiment: Experiment, shards: Sequence[_Shard]) -> Evaluation:
    """Put every image back in its place, so that no sum depends on who scored it, or when."""
    names = experiment.names
    failed = sorted(item for shard in shards for item in shard.failures.items())
    failures = {names[position]: reason for position, reason in failed}
    described = listing([f"{name} ({reason})" for name, reason in failures.items()])
    if len(failed) == len(names):
        raise ValueError(f"no image could be scored: {described}")
    if failures:
        warnings.warn(f"left out of all scores: {described}", UnscoredWarning, stacklevel=3)

    positions, order = torch.tensor([p for shard in shards for p in shard.positions]).sort()
    empty = [names[p] for p in positions.tolist() if any(p in shard.empty for shard in shards)]
    if len(empty) == len(positions):
        what = "no image has fixations" if experiment.has_fixations else "every mask is empty"
        raise ValueError("; ".join([f"there is nothing to score: {what}", *experiment.notes]))
    statistics = {}
    for label in experiment.methods:
        joined = concatenate([part[label] for shard in shards for part in shard.parts])
        statistics[label] = {name: values[order] for name, values in joined.items()}
    resized = defaultdict(list)
    for position, label in sorted(item for shard in shards for item in shard.resized):
        resized[label].append(names[position])
    kinds = {position: found for shard in shards for position, found in shard.kinds.items()}
    scored = positions.tolist()
    found = [kinds.get(position, []) for position in scored]
    return Evaluation(experiment, scored, statistics, failures, dict(resized), empty, found)


class UnscoredWarning(UserWarning):
    """Some images could not be scored; `Evaluation.failures` lists them all.

    Example:
        To make that an error:

        >>> warnings.simplefilter("error", UnscoredWarning)
    """
