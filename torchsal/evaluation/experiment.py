"""One comparison's inputs: the images as the methods see them, and each method's maps."""

import copy
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Subset

from torchsal.datasets import FixationDataset, Gaze, SaliencyDataset
from torchsal.datasets.names import image_names
from torchsal.detectors.inputs import check_layout, check_values
from torchsal.evaluation.methods import Method, is_builtin
from torchsal.evaluation.saved import SavedMaps
from torchsal.io.decode import read_size
from torchsal.metrics import FixationPool
from torchsal.metrics.inputs import check_pair
from torchsal.metrics.labels import MaskRule, Survey, mask_levels
from torchsal.ops.maps import to_floats

#: What reading a damaged, missing or mismatched file raises.
FILE_ERRORS = (OSError, ValueError)

_MOST_SURVEYED = 64  # items; each is loaded once more


class Sample(NamedTuple):
    """One image, with its place in the experiment, and the maps that were saved for it."""

    position: int
    image: Tensor
    truth: Tensor | Gaze
    saved: dict[str, Tensor]
    regions: Tensor | None = None  # `(H, W)` mean-shift labels, if they were found ahead


class Experiment:
    """Methods by label, on a dataset or a `Subset` of one, with Gaussian noise on its images."""

    def __init__(self, methods: dict[str, Method], dataset: Any, device: torch.device) -> None:
        self.noise, self.device = 0.0, device
        self.indices: Sequence[int] = range(len(dataset))  # of its images, in the whole dataset
        if not self.indices:
            raise ValueError("the dataset is empty")
        while isinstance(dataset, Subset):
            self.indices = [int(dataset.indices[index]) for index in self.indices]
            dataset = dataset.dataset
        self.dataset = dataset
        self._has_files = isinstance(dataset, SaliencyDataset)
        named = image_names(dataset)
        self.names = [named.names[index] if named else str(index) for index in self.indices]
        if self._has_files:
            self.has_fixations = isinstance(dataset, FixationDataset)
        else:
            self.has_fixations = isinstance(dataset[0][1], Gaze)
        #: What a reader of the scores should know of how the inputs were read.
        self.notes: list[str] = dataset.notes() if self._has_files else []
        self.methods = {label: self._bound(label, method) for label, method in methods.items()}
        self._builtin = {label for label, method in methods.items() if is_builtin(method)}
        self._mask_rule = self._survey_masks()

    def with_noise(self, noise: float) -> "Experiment":
        """The same, but for the sigma of the noise."""
        other = copy.copy(self)
        other.noise = noise
        return other

    @property
    def reading(self) -> str:
        """The rule by which the ground truth is read."""
        rules = [self.dataset.reading()] if self._has_files else []
        rules += [f"tensors as {self._mask_rule}"] if self._mask_rule else []
        return "; then ".join(rules) or "as the dataset gives it"

    def load(self, position: int) -> Sample:
        """Read one image, and all that belongs to it. Its mask is bool."""
        index, name = self.indices[position], self.names[position]
        image, truth = self.dataset[index]
        check_values([check_layout(image)], None, None)
        if image.ndim != 3:
            raise ValueError(f"an item's image must be (3, H, W), got {tuple(image.shape)}")
        parts = truth._asdict() if isinstance(truth, Gaze) else {"masks": truth}
        for part, values in parts.items():
            check_pair(image[:1], values, part)
        if not self.has_fixations and truth.dtype != torch.bool:
            truth = (self._mask_rule or Survey().rule())(mask_levels(truth))
        saved = {}
        for label, method in self.methods.items():
            if isinstance(method, SavedMaps):
                if method.files[index] is None:
                    raise FileNotFoundError(f"no map of {label} in {method.folder}")
                saved[label] = method.read(index)
        return Sample(position, add_noise(image, self.noise, name), truth, saved)

    def size(self, position: int) -> tuple[int, int]:
        """An image's height and width, if its file's header can tell; or else zeros."""
        with suppress(OSError):
            if self._has_files:
                return read_size(self.dataset.images[self.indices[position]])
        return 0, 0

    def upload(self, tensors: Sequence[Tensor]) -> Tensor:
        """Tensors of one shape as a batch on the device, which is not waited for."""
        return torch.stack(list(tensors)).to(self.device, non_blocking=self.device.type == "cuda")

    def pixels(self, samples: Sequence[Sample]) -> Tensor:
        """The images of samples of one size, as `(B, 3, H, W)` uint8 or floats on the device."""
        images = [sample.image for sample in samples]
        if len({image.dtype for image in images}) > 1:
            images = list(map(to_floats, images))
        return self.upload(images)

    def images(self, samples: Sequence[Sample]) -> Tensor:
        """Their `pixels` as floats in [0, 1]."""
        return to_floats(self.pixels(samples))

    @torch.no_grad()
    def maps(self, label: str, samples: Sequence[Sample], images: Tensor) -> Tensor:
        """One method's `(B, 1, H, W)` maps of samples of one size, given their `pixels`."""
        method = self.methods[label]
        if isinstance(method, SavedMaps):
            saved = (self.upload([sample.saved[label]])[0] for sample in samples)
            return torch.cat([method.fit(s, images.shape[-2:], self.has_fixations) for s in saved])
        # A copy, so that a method that works in place cannot change what the next one sees.
        maps = method(images.clone() if images.is_floating_point() else to_floats(images))
        try:
            check_pair(maps, images[:, :1], "a channel of the images")
        except (TypeError, ValueError) as error:
            first = self.names[samples[0].position]
            raise ValueError(f"{label}, on the batch of {first}: {error}") from error
        return maps

    def all_maps(
        self, label: str, groups: Sequence[Sequence[Sample]], images: list[Tensor]
    ) -> list[Tensor]:
        """The `maps` of several sizes. Our detectors take all in one call, and need no check."""
        method: Any = self.methods[label]
        if label in self._builtin:
            return method(images)
        return [self.maps(label, *group) for group in zip(groups, images, strict=True)]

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

    def _bound(self, label: str, method: Method) -> Method:
        if not isinstance(method, SavedMaps):
            return method
        maps = method.of(self.dataset)
        self.notes += [f"{label}: {note}" for note in maps.notes]
        return maps

    def _survey_masks(self) -> MaskRule | None:
        """The rule for masks that do not come as bool, from a sample of the whole dataset."""
        survey, count = Survey(), len(self.dataset)
        if self.has_fixations or (self._has_files and not self.dataset.target_transform):
            return None
        for index in range(0, count, -(-count // _MOST_SURVEYED)):
            with suppress(*FILE_ERRORS):  # It is reported when its turn comes to be scored.
                mask = self.dataset[index][1]
                if not isinstance(mask, Tensor) or mask.dtype == torch.bool:
                    return None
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
