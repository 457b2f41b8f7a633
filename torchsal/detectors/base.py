"""The contract that every detector keeps."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypedDict, get_args, overload

import torch
from PIL.Image import Image
from torch import Tensor, nn

from torchsal.detectors import chunks, compiled, settings
from torchsal.detectors.inputs import (
    as_tensor,
    check_scores,
    check_values,
    map_shape,
    new_maps,
    to_working,
    undo_normalization,
    without_featureless,
)
from torchsal.detectors.transformed import image_by_image
from torchsal.ops.backend import Backend, use_backend
from torchsal.ops.dispatch import is_tracing, is_transformed, needs_gradient
from torchsal.ops.resample import fit, resize, resize_and_stretch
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
    float64 images. A PIL image is taken as `torchsal.io.read_image` gives it, and a list of images
    gives a list of maps. A subclass implements `score`.

    Args:
        max_size: A longer image is shrunk to this for the computation. `None` keeps it whole.
        mean, std: A normalisation that floating-point images went through, to be undone.
        normalize: Stretch each map to [0, 1]. `False` returns the method's own scores.
        check_range: Refuse floats that cannot be an image in [0, 1]. Waits for the device.
        backend: "auto" uses the Numba and Triton kernels; "torch" uses plain torch only.

    Raises:
        TypeError: In a call: the images are neither PIL images nor tensors of such a dtype.
        ValueError: A setting is bad; or in a call, the images have another layout or range.

    Example:
        >>> class Redness(Detector):
        ...     def score(self, images):
        ...         return images[:, :1] - images[:, 1:2]
        >>> Redness(max_size=64)(torch.rand(2, 3, 120, 160)).shape
        torch.Size([2, 1, 120, 160])
    """

    #: "gradients", "compile" (as one graph), "export", "onnx", and "flat": zeros on a featureless
    #: image.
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
        self._handle = compiled.enrol(self)

    def score(self, images: Tensor) -> Tensor:
        """(B, 1, h, w) scores for (B, 3, H, W) float RGB in [0, 1]; they are resized to H×W."""
        raise NotImplementedError

    def working_size(self, size: Sequence[int]) -> Sequence[int]:
        """The height and width at which `score` gets an image of this size."""
        if self.max_size is None or max(size) <= self.max_size:
            return size
        return fit(size, self.max_size)

    def footprint(self, size: Sequence[int]) -> int:
        """How many of a chunk's pixels an image of this size counts for."""
        return max(size[0] * size[1], self.least_pixels)

    @overload
    def forward(self, images: Tensor | Image) -> Tensor: ...

    @overload
    def forward(self, images: Sequence[Tensor | Image]) -> list[Tensor]: ...

    def forward(self, images: Tensor | Image | Sequence[Tensor | Image]) -> Tensor | list[Tensor]:
        is_list = isinstance(images, list | tuple)
        batches = list(map(as_tensor, images if isinstance(images, list | tuple) else [images]))
        folded = [batch.reshape(-1, *batch.shape[-3:]) for batch in batches]
        results = list(map(self._traced_maps, folded)) if is_tracing() else self._maps(folded)
        maps = [x.view(map_shape(batch)) for x, batch in zip(results, batches, strict=True)]
        return maps if is_list else maps[0]

    def extra_repr(self) -> str:
        public = (item for item in vars(self).items() if not item[0].startswith("_"))
        return ", ".join(f"{name}={value!r}" for name, value in public if name != "training")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._handle = compiled.enrol(self)

    def _maps(self, batches: Sequence[Tensor]) -> list[Tensor]:
        if self.check_range:
            with use_backend(self.backend):
                check_values(batches, self.mean, self.std)
        return chunks.in_chunks(self._chunk_maps, batches, list(map(self._demand, batches)))

    def _traced_maps(self, images: Tensor) -> Tensor:
        if not images.numel():
            return new_maps(images)
        if is_transformed() and not torch.compiler.is_compiling() and not self.state_dict():
            return image_by_image(lambda batch: self._maps([batch]), images)[0]
        if not compiled.is_compiling():
            return self._chunk_maps([images])[0]
        # Autograd cannot see into `compiled.maps`, and somebody's subclass may have weights.
        may_learn = torch.is_grad_enabled() and not type(self).__module__.startswith("torchsal.")
        may_learn = may_learn or any(map(needs_gradient, [images, *self.parameters()]))
        if self.backend == "auto" and images.is_cpu and not may_learn:
            return compiled.maps(images, self._handle)
        maps = self._chunk_maps([images])[0]
        if self.check_range and images.is_floating_point():
            return maps + compiled.check(images.detach(), self.mean, self.std)
        return maps

    def _demand(self, images: Tensor) -> chunks.Demand:
        length, _, height, width = images.shape
        budget = self.cpu_chunk_pixels if images.is_cpu else self.gpu_chunk_pixels
        kind = (*self.working_size((height, width)), images.dtype, images.device)
        return chunks.Demand(length, max(1, budget // self.footprint((height, width))), kind)

    def _chunk_maps(self, pieces: Sequence[Tensor]) -> list[Tensor]:
        """The maps of (B, C, H, W) images that have one working size, from one call of `score`."""
        load_linalg(pieces[0])
        with torch.autocast(pieces[0].device.type, enabled=False), use_backend(self.backend):
            pieces = [undo_normalization(images, self.mean, self.std) for images in pieces]
            working = list(map(self._prepare, pieces))
            together = working[0] if len(pieces) == 1 else torch.cat(working)
            scores = check_scores(self.score(together), together, type(self))
            parts = [scores] if len(pieces) == 1 else scores.split([len(x) for x in pieces])
            return list(map(self._finish, parts, working, pieces))

    def _prepare(self, images: Tensor) -> Tensor:
        return to_working(images, self.working_size(images.shape[-2:]))

    def _finish(self, scores: Tensor, working: Tensor, images: Tensor) -> Tensor:
        if "flat" in self.capabilities:
            scores = without_featureless(scores, images)
        return self._enlarge(scores, working, images).contiguous()

    def _enlarge(self, scores: Tensor, working: Tensor, images: Tensor) -> Tensor:
        """The maps of the images themselves, from the scores of their `working` copies."""
        return (resize_and_stretch if self.normalize else resize)(scores, images.shape[-2:])
