"""Scoring methods on one set, or on several and at several levels of noise."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import torch

from torchsal import batching, distributed
from torchsal.datasets.base import listing
from torchsal.detectors import settings
from torchsal.evaluation.checkpoint import Checkpoint
from torchsal.evaluation.experiment import Experiment
from torchsal.evaluation.loop import Options, Pass
from torchsal.evaluation.methods import Methods, methods_by_set
from torchsal.evaluation.result import Evaluation


class UnscoredWarning(UserWarning):
    """Some images could not be scored; `Evaluation.failures` lists them all.

    Example:
        To make that an error:

        >>> warnings.simplefilter("error", UnscoredWarning)
    """


class Comparison(Mapping[tuple[str, float], Evaluation]):
    """`{(set, noise): Evaluation}`, for every set at every level of noise. It prints as tables.

    Attributes:
        sets: The sets' names, in the order given.
        noise: The levels of noise, in the order given.
        labels: The methods' labels. A set may lack one, if it has no saved maps of that method.

    Raises:
        KeyError: There is no such set or level.

    Example:
        >>> sets = {"ecssd": torchsal.datasets.ECSSD("data/ecssd")}
        >>> result = compare(["center"], sets, noise=[0, 0.1])
        >>> list(result)
        [('ecssd', 0.0), ('ecssd', 0.1)]
    """

    def __init__(self, evaluations: Mapping[tuple[str, float], Evaluation]) -> None:
        self._evaluations = dict(evaluations)
        self.sets = list(dict.fromkeys(name for name, _ in self))
        self.noise = list(dict.fromkeys(level for _, level in self))
        self.labels = list(dict.fromkeys(label for scores in self.values() for label in scores))

    def __getitem__(self, key: tuple[str, float]) -> Evaluation:
        return self._evaluations[key]

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return iter(self._evaluations)

    def __len__(self) -> int:
        return len(self._evaluations)

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}, noise {level:g}\n{self[name, level]}" for name, level in self)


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
    checkpoint: Checkpoint | None = None,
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
        workers: Threads that read files; by default one a core. On the CPU they also run
            torchsal's own detectors. A method of yours is called from your thread alone.
        sharded: Share the images among the ranks of `torch.distributed`. All must call, and all
            get the whole result.
        progress: Show a progress bar on a terminal.
        checkpoint: Keeps the progress on disk, and resumes from what it holds.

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
    options = _options(segment, device, batch_size, workers, sharded, progress, checkpoint)
    [evaluation] = _compare(methods, {"": dataset}, [noise], options).values()
    return evaluation


def compare(
    methods: Methods,
    datasets: Mapping[str, Any],
    *,
    noise: Iterable[float] | float = 0.0,
    segment: bool = True,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    sharded: bool = False,
    progress: bool = False,
    checkpoint: Checkpoint | None = None,
) -> Comparison:
    """`evaluate` on several sets, at several levels of noise, still reading each image once.

    Args:
        methods: As for `evaluate`. A label may also have a mapping, from the names of some of the
            sets to its method there, as `SavedMaps` need.
        datasets: By a name of your choice. Sets with masks and with fixations may be mixed.
        noise: One sigma or several. An image gets the same pattern at each.

    Raises:
        TypeError: A method or an item is not of such a kind.
        ValueError: A set is empty or has no method; or as `evaluate`.
        RuntimeError: `sharded` without a process group.

    Example:
        >>> sets = {"ecssd": torchsal.datasets.ECSSD("data/ecssd")}
        >>> methods = {"msnr": "msnr", "mine": {"ecssd": torchsal.evaluation.SavedMaps("my-model")}}
        >>> list(compare(methods, sets, noise=[0, 0.1])["ecssd", 0.1])
        ['msnr', 'mine']
    """
    if not isinstance(datasets, Mapping) or not all(isinstance(name, str) for name in datasets):
        raise TypeError('datasets must map names to sets, as in {"ecssd": ECSSD(root)}')
    options = _options(segment, device, batch_size, workers, sharded, progress, checkpoint)
    levels = list(noise) if isinstance(noise, Iterable) else [noise]
    if not datasets or not levels:
        raise ValueError("a comparison needs at least one set and one level of noise")
    return _compare(methods, datasets, levels, options)


def _options(
    segment: bool,
    device: str | torch.device | None,
    batch_size: int | None,
    workers: int | None,
    sharded: bool,
    progress: bool,
    checkpoint: Checkpoint | None,
) -> Options:
    if sharded and not distributed.joined():
        raise RuntimeError(
            "sharded=True needs a process group: call torch.distributed.init_process_group first"
        )
    if not isinstance(checkpoint, Checkpoint | None):
        raise TypeError(f"checkpoint must be a Checkpoint(folder), got {checkpoint!r}")
    place = distributed.local_device(device)
    batch_size = batching.default_batch_size(place) if batch_size is None else batch_size
    workers = batching.default_workers() if workers is None else workers
    settings.integer("batch_size", batch_size)
    settings.integer("workers", workers, low=0)
    return Options(segment, place, batch_size, workers, sharded, progress, checkpoint)


def _compare(
    methods: Methods, datasets: Mapping[str, Any], noise: list[float], options: Options
) -> Comparison:
    levels = list(dict.fromkeys(map(_level, noise)))
    by_set = methods_by_set(methods, list(datasets), options.device)
    # All are made first, so that a fault in the last set costs no work.
    passes = {
        name: Pass(Experiment(by_set[name], dataset, options.device), levels, options, name)
        for name, dataset in datasets.items()
    }
    evaluations: dict[tuple[str, float], Evaluation] = {}
    for name in datasets:
        results = passes.pop(name).run()
        if failures := [f"{image} ({why})" for image, why in results[0].failures.items()]:
            message = f"left out of all scores{name and ' of '}{name}: {listing(failures)}"
            warnings.warn(message, UnscoredWarning, stacklevel=3)
        evaluations |= {(name, result.experiment.noise): result for result in results}
    return Comparison(evaluations)


def _level(noise: Any) -> float:
    sigma = noise.item() if isinstance(noise, torch.Tensor) else noise
    if not isinstance(sigma, Real) or not 0 <= float(sigma) <= 1:
        raise ValueError(f"noise is a share of the dynamic range, such as 0.24, got {noise!r}")
    return abs(float(sigma))  # There is no -0.
