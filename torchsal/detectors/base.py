"""The contract that every detector keeps."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, TypedDict, get_args, overload

import torch
from torch import Tensor, nn

from torchsal.detectors import settings, whole
from torchsal.detectors.inputs import (
    check_layout,
    check_values,
    has_features,
    map_shape,
    new_maps,
    to_levels,
)
from torchsal.ops.dispatch import Backend, is_tracing
from torchsal.ops.maps import stretch
from torchsal.ops.resample import fit, resize
from torchsal.ops.startup import load_linalg


class Common(TypedDict, total=False):
    """The keywords that every detector takes; see `Detector`."""

    max_size: int | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    normalize: bool
    check_range: bool
    backend: Backend


class Detector(nn.Module):
    """Maps (..., 3 or 1, H, W) images to (..., 1, H, W) saliency in [0, 1], each image alone.

    Images are RGB or grey, uint8 or floating point in [0, 1]. Maps are float32, or float64 for
    float64 images. A list of images gives a list of maps. A subclass implements `score`.

    Args:
        max_size: A longer image is shrunk to this for the computation. `None` keeps it whole.
        mean, std: A normalisation that floating-point images went through, to be undone.
        normalize: Stretch each map to [0, 1]. `False` returns the method's own scores.
        check_range: Refuse floats that cannot be an image in [0, 1]. Waits for the device.
        backend: "auto" uses the Numba and Triton kernels; "torch" uses plain torch only.
    """

    #: "gradients", "compile" (as one graph), "export", and "flat": zeros on a featureless image.
    capabilities: ClassVar[frozenset[str]] = frozenset({"gradients", "compile", "export", "flat"})

    #: Input pixels that go through `score` at once, which bounds its memory.
    cpu_chunk_pixels: ClassVar[int] = 3 * 2**18
    gpu_chunk_pixels: ClassVar[int] = 2**24
    #: What an image counts for however small it is, in a method that works at a size of its own.
    least_pixels: int = 1

    def __init__(
        self,
        *,
        max_size: int | None = 768,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        normalize: bool = True,
        check_range: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.max_size = None if max_size is None else settings.integer("max_size", max_size)
        # Plain numbers, not buffers: they add no state and a parent's `half()` cannot round them.
        self.mean = (
            None if mean is None else settings.several("mean", mean, settings.finite, (1, 3))
        )
        self.std = None if std is None else settings.several("std", std, settings.positive, (1, 3))
        self.normalize = settings.flag("normalize", normalize)
        self.check_range = settings.flag("check_range", check_range)
        self.backend = settings.choice("backend", backend, get_args(Backend))
        self._handle = whole.register(self)

    def score(self, images: Tensor) -> Tensor:
        """(B, 1, h, w) scores for (B, 3, H, W) float RGB in [0, 1]; they are resized to H×W."""
        raise NotImplementedError

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        """The height and width at which `score` gets an image of this size."""
        if self.max_size is None or max(size) <= self.max_size:
            return size
        return fit(size, self.max_size)

    @overload
    def forward(self, images: Tensor) -> Tensor: ...

    @overload
    def forward(self, images: Sequence[Tensor]) -> list[Tensor]: ...

    def forward(self, images: Tensor | Sequence[Tensor]) -> Tensor | list[Tensor]:
        is_list = isinstance(images, list | tuple)
        batches = [check_layout(batch) for batch in (images if is_list else [images])]
        if self.check_range and not is_tracing():
            check_values(batches, self.mean, self.std)
        folded = [batch.reshape(-1, *batch.shape[-3:]) for batch in batches]
        results: dict[int, Tensor] = {}
        for group in self._groups(folded):
            results.update(zip(group, self._group_maps([folded[i] for i in group]), strict=True))
        maps = [results[i].view(map_shape(batch)) for i, batch in enumerate(batches)]
        return maps if is_list else maps[0]

    def extra_repr(self) -> str:
        public = (item for item in vars(self).items() if not item[0].startswith("_"))
        return ", ".join(f"{name}={value!r}" for name, value in public if name != "training")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._handle = whole.register(self)

    def _groups(self, batches: Sequence[Tensor]) -> list[list[int]]:
        """The batches, by index, in groups that share a working size and fit in one chunk."""
        if len(batches) == 1 or is_tracing():
            return [[index] for index in range(len(batches))]
        groups: list[list[int]] = []
        latest: dict[Hashable, tuple[list[int], float]] = {}
        for index, batch in enumerate(batches):
            key = (*self.working_size(batch.shape[-2:]), batch.dtype, batch.device, not len(batch))
            group, filled = latest.get(key, ([], math.inf))
            share = len(batch) / self._chunk_length(batch)
            if filled + share > 1:
                group, filled = [], 0
                groups.append(group)
            group.append(index)
            latest[key] = group, filled + share
        return groups

    def _group_maps(self, group: Sequence[Tensor]) -> list[Tensor]:
        images = group[0]
        if images.numel() == 0:
            return [new_maps(batch) for batch in group]
        if len(group) > 1:
            return self._chunk_maps(group)
        # Autograd cannot see into that op, and somebody's subclass may have weights to learn.
        may_learn = torch.is_grad_enabled() and not type(self).__module__.startswith("torchsal.")
        if self.backend == "auto" and whole.applies(images) and not may_learn:
            return [whole.maps(images, self._handle)]
        return [self._batch_maps(images)]

    def _chunk_length(self, images: Tensor) -> int:
        budget = self.cpu_chunk_pixels if images.is_cpu else self.gpu_chunk_pixels
        return max(1, budget // max(images.shape[-2] * images.shape[-1], self.least_pixels))

    def _batch_maps(self, images: Tensor) -> Tensor:
        if is_tracing() or len(images) <= self._chunk_length(images):
            return self._chunk_maps([images])[0]
        maps, done = new_maps(images), 0
        for chunk in images.tensor_split(math.ceil(len(images) / self._chunk_length(images))):
            maps[done : done + len(chunk)] = self._chunk_maps([chunk])[0]
            done += len(chunk)
        return maps

    def _chunk_maps(self, parts: Sequence[Tensor]) -> list[Tensor]:
        """The maps of (B, C, H, W) batches that have one working size, from one call of `score`."""
        if not is_tracing() and type(parts[0]) is Tensor:
            load_linalg(parts[0])
        with torch.autocast(parts[0].device.type, enabled=False):
            parts = [to_levels(images, self.mean, self.std) for images in parts]
            if len(parts) == 1:
                return [self._finish(self.score(self._prepare(parts[0])), parts[0])]
            scores = self.score(torch.cat([self._prepare(images) for images in parts]))
            return list(map(self._finish, scores.split([len(images) for images in parts]), parts))

    def _prepare(self, images: Tensor) -> Tensor:
        # Resized first, so that a large 8-bit photograph never exists as floats.
        working = resize(images, self.working_size(images.shape[-2:]), backend=self.backend)
        if images.dtype == torch.uint8:
            working = working.float().div_(255)
        return working.expand(-1, 3, -1, -1)

    def _finish(self, scores: Tensor, images: Tensor) -> Tensor:
        if "flat" in self.capabilities:
            scores = torch.where(has_features(images), scores, 0)
        maps = resize(scores, images.shape[-2:], backend=self.backend)
        return (stretch(maps) if self.normalize else maps).contiguous()
