"""The two papers and the post-processing as functions, and the steps that they are made of."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from torchsal.detectors import settings
from torchsal.detectors.inputs import check_layout, check_planes, check_values
from torchsal.detectors.msnr import NonRedundancy
from torchsal.detectors.mspca import MultiscalePCA
from torchsal.ops import color, density, wavelets
from torchsal.ops import maps as map_ops
from torchsal.ops.backend import Backend, current_backend, use_backend
from torchsal.ops.dispatch import is_tracing
from torchsal.postprocess import Blur, CenterPrior

__all__ = [
    "blur",
    "center_prior",
    "filter_bank",
    "multiscale_pca",
    "non_redundancy",
    "rgb_to_lab",
    "rgb_to_ycbcr",
    "sample_positions",
    "stretch",
    "wavelet_bands",
]


def multiscale_pca(
    images: Tensor,
    *,
    patch_sizes: Sequence[int] = (30, 20, 10),
    num_components: int = 4,
    num_neighbors: int = 100,
    whiten: bool = True,
    interpolation: Literal["bilinear", "nearest"] = "bilinear",
    max_size: int | None = 768,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    normalize: bool = True,
    check_range: bool = True,
    backend: Backend = "auto",
) -> Tensor:
    """The maps of `torchsal.MultiscalePCA`, which documents the settings.

    Args:
        images: `(..., 3 or 1, H, W)`, uint8 or float in [0, 1]; or a list of such.

    Returns:
        `(..., 1, H, W)` in [0, 1].

    Raises:
        TypeError: The images are not tensors of such a dtype.
        ValueError: A setting is bad, or the images have another layout or range.

    Example:
        >>> multiscale_pca(torch.rand(2, 3, 30, 40), num_components=11).shape
        torch.Size([2, 1, 30, 40])
    """
    return MultiscalePCA(
        patch_sizes,
        num_components,
        num_neighbors,
        whiten,
        interpolation,
        max_size=max_size,
        mean=mean,
        std=std,
        normalize=normalize,
        check_range=check_range,
        backend=backend,
    )(images)


def non_redundancy(
    images: Tensor,
    *,
    positions: Tensor | None = None,
    levels: int = 3,
    num_samples: int = 300,
    wavelet: str = "haar",
    window: int = 3,
    sigma: float = 90.0,
    bands: wavelets.Bands = "approximation",
    channel_weights: Sequence[float] = (1, 1, 1),
    decimated: bool = False,
    seed: int = 0,
    max_size: int | None = 768,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    normalize: bool = True,
    check_range: bool = True,
    backend: Backend = "auto",
) -> Tensor:
    """The maps of `torchsal.NonRedundancy`, which documents the settings.

    Args:
        images: `(..., 3 or 1, H, W)`, uint8 or float in [0, 1]; or a list of such.
        positions: Replaces the seeded samples: an integer `(n, 2)` tensor of rows and columns in
            `images`. They are scaled along when the image is shrunk or a band is decimated.

    Returns:
        `(..., 1, H, W)` in [0, 1].

    Raises:
        TypeError: The images are not tensors of such a dtype.
        ValueError: A setting or a position is bad, or the images have another layout or range.

    Example:
        >>> corners = torch.tensor([[0, 0], [0, 39], [29, 0], [29, 39]])
        >>> non_redundancy(torch.rand(3, 30, 40), positions=corners).shape
        torch.Size([1, 30, 40])
    """
    detector = (NonRedundancy if positions is None else _SampledAt)(
        levels,
        num_samples,
        wavelet,
        window,
        sigma,
        bands,
        channel_weights,
        decimated,
        seed,
        max_size=max_size,
        mean=mean,
        std=std,
        normalize=normalize,
        check_range=check_range,
        backend=backend,
    )
    if isinstance(detector, _SampledAt):
        detector.place(torch.as_tensor(positions), check_layout(images).shape[-2:])
    return detector(images)


def blur(maps: Tensor, sigma: float = 0.04) -> Tensor:
    """Float `(..., 1, H, W)` maps after `torchsal.Blur`, in [0, 1].

    Raises:
        TypeError: The maps are not floats.
        ValueError: `sigma`, a share of the longer side, is not in (0, 1].

    Example:
        >>> float(blur(torch.rand(1, 30, 40), 0.1).max())
        1.0
    """
    return Blur(sigma)(maps)


def center_prior(maps: Tensor, sigma: float = 0.25) -> Tensor:
    """Float `(..., 1, H, W)` maps after `torchsal.CenterPrior`, in [0, 1].

    Raises:
        TypeError: The maps are not floats.
        ValueError: `sigma`, a share of each side, is not positive.

    Example:
        >>> int(center_prior(torch.ones(1, 3, 3)).argmax())
        4
    """
    return CenterPrior(sigma)(maps)


def stretch(maps: Tensor) -> Tensor:
    """Rescale each plane of `(..., H, W)` linearly to [0, 1]. A constant one becomes zeros.

    Integers and bools come back as float32.

    Raises:
        TypeError: `maps` is not a real tensor.
        ValueError: It has no planes.

    Example:
        >>> stretch(torch.tensor([[2.0, 3.0, 6.0]])).tolist()
        [[0.0, 0.25, 1.0]]
    """
    return map_ops.stretch(check_planes("maps", maps))


def rgb_to_lab(images: Tensor, *, backend: Backend | None = None) -> Tensor:
    """CIELab under D65.

    Args:
        images: sRGB `(..., 3, H, W)` or grey `(..., 1, H, W)`, uint8 or float in [0, 1].
        backend: As for `torchsal.Detector`. By default the calling detector's, or else "auto".

    Returns:
        Float `(..., 3, H, W)`, with L in [0, 100].

    Raises:
        TypeError: The images are not a tensor of such a dtype.
        ValueError: They have another layout or range.

    Example:
        >>> rgb_to_lab(torch.ones(3, 1, 1)).round().abs().flatten().tolist()
        [100.0, 0.0, 0.0]
    """
    with use_backend(_backend(backend)):
        return color.rgb_to_lab(_as_rgb(images))


def rgb_to_ycbcr(images: Tensor, *, backend: Backend | None = None) -> Tensor:
    """Full-range BT.601, of the images that `rgb_to_lab` takes.

    Returns:
        Float `(..., 3, H, W)`: Y in [0, 1], and Cb and Cr in [-0.5, 0.5].

    Raises:
        TypeError, ValueError: As `rgb_to_lab`.

    Example:
        >>> red = torch.tensor([255, 0, 0], dtype=torch.uint8).view(3, 1, 1)
        >>> [round(value, 3) for value in rgb_to_ycbcr(red).flatten().tolist()]
        [0.299, -0.169, 0.5]
    """
    with use_backend(_backend(backend)):
        return color.rgb_to_ycbcr(_as_rgb(images))


def filter_bank(wavelet: str, levels: int, decimated: bool = False) -> tuple[wavelets.Level, ...]:
    """The filters of each level, for `wavelet_bands`. They keep every band aligned with the image.

    Args:
        wavelet: Any discrete wavelet that PyWavelets names.
        levels: From 1 to 12.
        decimated: Halve the bands at each level.

    Raises:
        ValueError: A setting is bad.

    Example:
        >>> len(filter_bank("db2", 3))
        3
    """
    levels = settings.integer("levels", levels, high=wavelets.MOST_LEVELS)
    return wavelets.filter_bank(str(wavelet), levels, settings.flag("decimated", decimated))


def wavelet_bands(
    planes: Tensor,
    bank: tuple[wavelets.Level, ...],
    bands: wavelets.Bands = "all",
    *,
    backend: Backend | None = None,
) -> Iterator[Tensor]:
    """The sub-bands of `(..., H, W)` planes with mirrored borders, from the finest level on.

    Each level gives its approximation, then its horizontal, vertical and diagonal details. They
    are floats in the planes' own units, and have the planes' shape unless the bank is decimated.

    Args:
        planes: Of any real dtype and range.
        bank: From `filter_bank`.
        bands: "approximation", "detail" or "all".
        backend: As for `torchsal.Detector`. By default the calling detector's, or else "auto".

    Raises:
        TypeError: `planes` is not a real tensor, or `bank` is no filter bank.
        ValueError: A setting is bad.

    Example:
        >>> [band.shape for band in wavelet_bands(torch.rand(6, 8), filter_bank("haar", 1, True))]
        [torch.Size([3, 4]), torch.Size([3, 4]), torch.Size([3, 4]), torch.Size([3, 4])]
    """
    if not isinstance(bank, tuple | list) or not all(isinstance(x, wavelets.Level) for x in bank):
        raise TypeError(f"bank must come from filter_bank, got {bank!r}")
    bands = settings.choice("bands", bands, get_args(wavelets.Bands))
    planes = check_planes("planes", planes)
    with use_backend(_backend(backend)):
        return iter(list(wavelets.wavelet_bands(planes, bank, bands)))


def sample_positions(
    height: int, width: int, count: int, seed: int = 0, device: torch.device | str = "cpu"
) -> Tensor:
    """Where `torchsal.NonRedundancy` takes its samples: an even lattice that `seed` shifts.

    Returns:
        int64 `(count, 2)` rows and columns; or every pixel once, if `count` allows.

    Raises:
        ValueError: A size or the count is below 1, or the seed below 0.

    Example:
        >>> sample_positions(30, 40, 300).shape
        torch.Size([300, 2])
    """
    height, width = settings.integer("height", height), settings.integer("width", width)
    count, seed = settings.integer("count", count), settings.integer("seed", seed, low=0)
    return density.sample_positions(height, width, count, seed, torch.device(device))


def _as_rgb(images: Tensor) -> Tensor:
    check_layout(images)
    if not is_tracing():
        check_values([images], None, None)
    images = map_ops.to_floats(images)
    return images.expand(*images.shape[:-3], 3, -1, -1)


def _backend(backend: Any) -> Backend:
    if backend is None:
        return current_backend()
    return settings.choice("backend", backend, get_args(Backend))


class _SampledAt(NonRedundancy):
    def place(self, positions: Tensor, size: torch.Size) -> None:
        if positions.shape[1:] != (2,) or not len(positions) or positions.is_floating_point():
            raise ValueError(
                "positions must be (n, 2) integer rows and columns, "
                f"got {positions.dtype} of shape {tuple(positions.shape)}"
            )
        self._given, self._size = positions.long().cpu(), torch.tensor(size)
        if ((self._given < 0) | (self._given >= self._size)).any():
            raise ValueError(f"positions must lie inside the image, whose size is {tuple(size)}")

    def _positions(self, band: Tensor) -> Tensor:
        return (self._given * torch.tensor(band.shape[-2:]) // self._size).to(band.device)
