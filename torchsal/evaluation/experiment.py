"""One comparison's inputs: the images as the methods see them, and each method's maps."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Subset

from torchsal.datasets import FixationDataset, Gaze, SaliencyDataset
from torchsal.datasets.names import image_names
from torchsal.detectors.inputs import check_layout, check_values
from torchsal.detectors.registry import create
from torchsal.evaluation.saved import SavedMaps
from torchsal.io.decode import read_size
from torchsal.metrics import FixationPool
from torchsal.metrics.inputs import check_pair
from torchsal.metrics.labels import MaskRule, Survey, mask_levels
from torchsal.ops.maps import to_floats

Method = Callable[[Tensor], Tensor] | SavedMaps
Methods = Mapping[str, Method | str] | Sequence[str] | str

#: What reading a damaged, missing or mismatched file raises.
FILE_ERRORS = (OSError, ValueError)

_MOST_SURVEYED = 64  # items; each is loaded once more


class Sample(NamedTuple):
    """One image, with its place in the experiment, and the maps that were saved for it."""

    position: int
    image: Tensor
    truth: Tensor | Gaze
    saved: dict[str, Tensor]
    regions: Tensor | None = None  # `(H, W)` mean-shift labels, if they were found on loading


class Experiment:
    """Methods by label, on a dataset or a `Subset` of one, with Gaussian noise on its images."""

    def __init__(self, methods: Methods, dataset: Any, noise: float, device: torch.device) -> None:
        names = [methods] if isinstance(methods, str) else methods
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            methods = {name: name for name in names}
        if not isinstance(methods, Mapping) or not methods:
            raise TypeError("methods must be names of detectors, or map labels to detectors")
        if not 0 <= noise <= 1:
            raise ValueError(f"noise is a share of the dynamic range, such as 0.24, got {noise!r}")
        self.noise, self.device = noise, device
        self._indices: Sequence[int] = range(len(dataset))
        if not self._indices:
            raise ValueError("the dataset is empty")
        while isinstance(dataset, Subset):
            self._indices = [int(dataset.indices[index]) for index in self._indices]
            dataset = dataset.dataset
        self.dataset = dataset
        self._has_files = isinstance(dataset, SaliencyDataset)
        named = image_names(dataset)
        self.names = [named.names[index] if named else str(index) for index in self._indices]
        if self._has_files:
            self.has_fixations = isinstance(dataset, FixationDataset)
        else:
            self.has_fixations = isinstance(dataset[0][1], Gaze)
        #: What a reader of the scores should know of how the inputs were read.
        self.notes: list[str] = dataset.notes() if self._has_files else []
        self.methods = {label: self._checked(label, method) for label, method in methods.items()}
        self._mask_rule = self._survey_masks()

    def load(self, position: int) -> Sample:
        """Read one image, and all that belongs to it. Its mask is bool."""
        index, name = self._indices[position], self.names[position]
        image, truth = self.dataset[index]
        check_values([check_layout(image)], None, None)
        if image.ndim != 3:
            raise ValueError(f"an item's image must be (3, H, W), got {tuple(image.shape)}")
        parts = truth._asdict() if isinstance(truth, Gaze) else {"masks": truth}
        for part, values in parts.items():
            check_pair(image[:1], values, part)
        if not self.has_fixations and truth.dtype != torch.bool:
            truth = self._mask_rule(mask_levels(truth))
        saved = {}
        for label, method in self.methods.items():
            if isinstance(method, SavedMaps):
                if method.files[index] is None:
                    raise FileNotFoundError(f"no map of {label} in {method.folder}")
                saved[label] = method.read(index)
        return Sample(position, add_noise(image, self.noise, name), truth, saved)

    def bytes_to_load(self, position: int) -> int:
        """About what `load` takes, if a file's header can tell."""
        with suppress(OSError):
            if self._has_files:
                size = read_size(self.dataset.images[self._indices[position]])
                return math.prod(size) * (40 if self.noise else 16)
        return 0

    def images(self, samples: Sequence[Sample]) -> Tensor:
        """Samples of one size as the methods get them: float `(B, 3, H, W)` on the device."""
        images = [sample.image for sample in samples]
        if len({image.dtype for image in images}) > 1:
            images = list(map(to_floats, images))
        return to_floats(torch.stack(images).to(self.device))

    @torch.no_grad()
    def maps(self, label: str, samples: Sequence[Sample], images: Tensor) -> Tensor:
        """One method's `(B, 1, H, W)` maps of samples of one size, given their `images`."""
        method = self.methods[label]
        if isinstance(method, SavedMaps):
            saved = (sample.saved[label].to(self.device) for sample in samples)
            return torch.cat([method.fit(s, images.shape[-2:], self.has_fixations) for s in saved])
        maps = method(images)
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

    def _checked(self, label: str, method: Method | str) -> Method:
        if isinstance(method, str):
            return create(method).to(self.device).eval()
        if not isinstance(method, SavedMaps):
            if not callable(method) or isinstance(method, type):
                raise TypeError(f"{label} must be a detector or a function, got {method!r}")
            return method
        maps = method.of(self.dataset)
        self.notes += [f"{label}: {note}" for note in maps.notes]
        return maps

    def _survey_masks(self) -> MaskRule:
        """The rule for masks that do not come as bool, from a sample of the whole dataset."""
        survey, count = Survey(), len(self.dataset)
        if self.has_fixations or (self._has_files and not self.dataset.target_transform):
            return survey.rule()
        for index in range(0, count, -(-count // _MOST_SURVEYED)):
            with suppress(*FILE_ERRORS):  # It is reported when its turn comes to be scored.
                mask = self.dataset[index][1]
                if not isinstance(mask, Tensor) or mask.dtype == torch.bool:
                    return survey.rule()
                survey.read(mask)
        self.notes.append(f"mask tensors were read as {survey.rule()}")
        return survey.rule()


def add_noise(image: Tensor, sigma: float, name: str) -> Tensor:
    """Add Gaussian noise that depends on the image's name alone, and clip to [0, 1]."""
    if not sigma:
        return image
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode(errors="replace")))
    noise = torch.randn(image.shape, generator=generator).to(image.device)
    return noise.mul_(sigma).add_(to_floats(image)).clamp_(0, 1)
