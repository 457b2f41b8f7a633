"""One comparison's inputs: the images as the methods see them, and each method's maps."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Subset

from torchsal.batching import Halving
from torchsal.datasets import FixationDataset, Gaze, SaliencyDataset, read_map
from torchsal.evaluation.saved import SavedMaps
from torchsal.metrics import FixationPool
from torchsal.metrics.inputs import check_pair
from torchsal.ops.resample import resize

Method = Callable[[Tensor], Tensor] | SavedMaps

#: What reading a damaged, missing or mismatched file raises.
FILE_ERRORS = (OSError, ValueError)


class Sample(NamedTuple):
    """One image, with its place in the experiment, and the maps that were saved for it."""

    position: int
    image: Tensor
    truth: Tensor | Gaze
    saved: dict[str, Tensor]


class Experiment:
    """Methods by label, on a dataset or a `Subset` of one, with Gaussian noise on its images."""

    def __init__(
        self, methods: Mapping[str, Method], dataset: Any, noise: float, device: torch.device
    ) -> None:
        if not isinstance(methods, Mapping) or not methods:
            raise TypeError("methods must map at least one label to a detector")
        if not 0 <= noise <= 1:
            raise ValueError(f"noise is a share of the dynamic range, such as 0.24, got {noise!r}")
        self.methods, self.noise, self.device = dict(methods), noise, device
        self._indices: Sequence[int] = range(len(dataset))
        if not self._indices:
            raise ValueError("the dataset is empty")
        while isinstance(dataset, Subset):
            self._indices = [int(dataset.indices[index]) for index in self._indices]
            dataset = dataset.dataset
        self.dataset = dataset
        self._detectors = {
            label: Halving(method, device)
            for label, method in methods.items()
            if not isinstance(method, SavedMaps)
        }
        if isinstance(dataset, SaliencyDataset):
            self.names = [dataset.names[index] for index in self._indices]
            self.has_fixations = isinstance(dataset, FixationDataset)
        elif len(self._detectors) < len(methods):
            raise TypeError("saved maps are found by file name, so they need a torchsal dataset")
        else:
            self.names = [str(index) for index in self._indices]
            self.has_fixations = isinstance(dataset[0][1], Gaze)

    def load(self, position: int) -> Sample:
        """Read one image, as float32 in [0, 1], and all that belongs to it."""
        index, name = self._indices[position], self.names[position]
        image, truth = self.dataset[index]
        saved = {}
        for label, method in self.methods.items():
            if isinstance(method, SavedMaps):
                file = method.find(PurePath(self.dataset.images[index]), name)
                if file is None:
                    raise FileNotFoundError(f"no map of {label} in {method.folder}")
                saved[label] = read_map(file)
        return Sample(position, add_noise(_as_float(image), self.noise, name), truth, saved)

    def maps(self, label: str, samples: Sequence[Sample], images: Tensor) -> Tensor:
        """One method's `(B, 1, H, W)` maps of samples of one size, whose `images` are stacked."""
        method = self.methods[label]
        if isinstance(method, SavedMaps):
            planes = [_as_float(sample.saved[label].to(self.device))[None] for sample in samples]
            maps = torch.cat([resize(plane, images.shape[-2:]) for plane in planes])
            if method.postprocess:
                return method.postprocess(maps)
            # Files of 8 bits keep their levels exactly, and are not stretched twice.
            if all(sample.saved[label].dtype == torch.uint8 for sample in samples):
                return maps.mul(255).round().to(torch.uint8)
            return maps
        maps = self._detectors[label](images)
        try:
            check_pair(maps, images[:, :1], "a channel of the images")
        except (TypeError, ValueError) as error:
            first = self.names[samples[0].position]
            raise ValueError(f"{label}, on the batch of {first}: {error}") from error
        return maps

    def fixation_pool(self) -> FixationPool:
        """The whole dataset's fixations, so that an image scores alike in every subset."""
        if not isinstance(self.dataset, FixationDataset) or self.dataset.target_transform:
            return FixationPool(self.dataset[i][1].fixations for i in range(len(self.dataset)))

        def readable(index: int) -> Tensor:
            try:
                return self.dataset.fixations(index)
            except FILE_ERRORS:  # It is reported when its turn comes to be scored.
                return torch.zeros(1, 1, 1)

        return FixationPool(map(readable, range(len(self.dataset))))


def add_noise(image: Tensor, sigma: float, name: str) -> Tensor:
    """Add Gaussian noise that depends on the image's name alone, and clip to [0, 1]."""
    if not sigma:
        return image
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode(errors="replace")))
    noise = torch.randn(image.shape, generator=generator).to(image.device)
    return noise.mul_(sigma).add_(image).clamp_(0, 1)


def _as_float(values: Tensor) -> Tensor:
    return values / 255 if values.dtype == torch.uint8 else values
