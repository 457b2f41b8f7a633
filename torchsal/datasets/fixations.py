"""Eye-tracking sets. An item is an image and its `Gaze`."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchsal.datasets import matlab
from torchsal.datasets.base import SaliencyDataset, check_size, listing, photographs
from torchsal.datasets.gaze import SIGMA_SHARE, Gaze, count_points, lie_inside, with_density
from torchsal.datasets.maps import read_map
from torchsal.datasets.masks import MaskReader
from torchsal.detectors import settings
from torchsal.io import read_image
from torchsal.io.decode import read_size


class FixationDataset(SaliencyDataset):
    """Images with fixations. An item is a `(3, H, W)` image and its `Gaze`.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> int(Toronto("data/toronto").fixations(0).sum())
        12
    """

    def fixations(self, index: int) -> Tensor:
        """One image's `Gaze.fixations`, without reading the image."""
        raise NotImplementedError


class Toronto(FixationDataset):
    """120 scenes seen by 20 people, of Bruce and Tsotsos, NIPS 2005.

    The density is the fixations blurred with a Gaussian whose sigma is `DENSITY_SIGMA` pixels.

    `FixationDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, gaze = Toronto("data/toronto")[0]
        >>> image.shape, gaze.fixations.shape
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]))
    """

    layout = (
        "eyetrackingdata/fixdens/Original Image Set/<n>.jpg "
        "and eyetrackingdata/fixdens/origfixdata.mat"
    )
    publisher = "Bruce and Tsotsos at York University, as eyetrackingdata.zip"
    DENSITY_SIGMA = 20.0

    def reading(self) -> str:
        return f"the published maps of fixations; {_describe_density(self.DENSITY_SIGMA)}"

    def fixations(self, index: int) -> Tensor:
        return torch.from_numpy(self._counts[index].astype(np.uint8, order="C"))[None]

    def _scan(self) -> list[Path]:
        folder = self._folder("Original Image Set")
        self._source = folder.parent / "origfixdata.mat"
        if not self._source.is_file():
            raise self._not_found()
        self._counts = matlab.read_cells(self._source)
        self.truth_files = [self._source]
        images = [folder / f"{number}.jpg" for number in range(1, len(self._counts) + 1)]
        if missing := [image for image in images if not image.is_file()]:
            raise FileNotFoundError(f"{self._source} has fixations for {listing(missing)}: missing")
        return images

    def _item(self, index: int) -> tuple[Tensor, Gaze]:
        image = read_image(self.images[index])
        source = f"the fixation map of {self.names[index]} in {self._source}"
        fixations = check_size(self.fixations(index), image, source)
        return image, with_density(fixations, self.DENSITY_SIGMA)


class MIT1003(FixationDataset):
    """1003 photographs seen by 15 people, of Judd et al., ICCV 2009, with their own densities.

    `FixationDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, gaze = MIT1003("data/mit1003")[0]
        >>> image.shape, gaze.fixations.shape
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]))
    """

    layout = "ALLSTIMULI/<stem>.jpeg, and ALLFIXATIONMAPS/<stem>_fixPts.jpg and <stem>_fixMap.jpg"
    publisher = "Judd et al. at MIT"

    def reading(self) -> str:
        return "levels above 128 of _fixPts.jpg are fixations; _fixMap.jpg is the density"

    def fixations(self, index: int) -> Tensor:
        return MaskReader()(self._file(self.images[index], "fixPts")).to(torch.uint8)

    def _scan(self) -> list[Path]:
        self._maps = self._folder("ALLFIXATIONMAPS")
        images = sorted(photographs(self._folder("ALLSTIMULI", self._maps.parent)))
        needed = [self._file(image, kind) for image in images for kind in ("fixPts", "fixMap")]
        if missing := [file for file in needed if not file.is_file()]:
            raise FileNotFoundError(f"missing: {listing(missing)}")
        self.truth_files = needed
        return images

    def _item(self, index: int) -> tuple[Tensor, Gaze]:
        image = read_image(self.images[index])
        points, blurred = (self._file(self.images[index], kind) for kind in ("fixPts", "fixMap"))
        density = check_size(read_map(blurred), image, blurred).float()
        fixations = check_size(self.fixations(index), image, points)
        return image, Gaze(fixations, density / density.max().clamp(min=1))

    def _file(self, image: Path, kind: str) -> Path:
        return self._maps / f"{image.stem}_{kind}.jpg"


class PointDataset(FixationDataset):
    """A set whose fixations come as x and y. Those outside their image are counted and left out."""

    def __init__(
        self, root: str | os.PathLike[str], origin: int, sigma: float | None, **transforms: Any
    ) -> None:
        if origin not in (0, 1):
            raise ValueError(f"origin must be 0 or 1, got {origin!r}")
        self.origin = origin
        self.sigma = None if sigma is None else settings.positive("sigma", sigma)
        self._written: list[np.ndarray] = []  # each image's points, as its file has them
        super().__init__(root, **transforms)

    def points(self, index: int) -> np.ndarray:
        """One image's `(N, 2)` x and y from its top left corner, with those that lie outside."""
        return self._written[index] - self.origin / 2

    def fixations(self, index: int) -> Tensor:
        return count_points(self.points(index), read_size(self.images[index]))

    def reading(self) -> str:
        rule = "count from 1, and are rounded" if self.origin else "count from 0, and are truncated"
        return f"x and y {rule} to pixels; {_describe_density(self.sigma)}"

    def notes(self) -> list[str]:
        if not self._outside:
            return []
        counts = listing([f"{self.names[i]} ({count})" for i, count in self._outside.items()])
        share = f"{sum(self._outside.values())} of {sum(map(len, self._written))} fixations"
        return [f"{share} lie outside their image, and were left out: {counts}"]

    @cached_property
    def _sizes(self) -> dict[int, tuple[int, int]]:
        sizes = {}
        for index, image in enumerate(self.images):
            with suppress(OSError):  # It is reported when its turn comes to be scored.
                sizes[index] = read_size(image)
        return sizes

    @cached_property
    def _outside(self) -> dict[int, int]:
        """How many points lie outside each image that has any such."""
        inside = {i: lie_inside(self.points(i), size) for i, size in self._sizes.items()}
        return {i: int((~flags).sum()) for i, flags in inside.items() if not flags.all()}

    def _item(self, index: int) -> tuple[Tensor, Gaze]:
        image = read_image(self.images[index])
        return image, with_density(count_points(self.points(index), image.shape[1:]), self.sigma)


class OSIE(PointDataset):
    """700 everyday scenes seen by 15 people, of Xu et al., Journal of Vision 2014.

    The density is the fixations blurred with a Gaussian whose sigma is `DENSITY_SIGMA` pixels.

    `FixationDataset` describes the items, and `SaliencyDataset` the common arguments.

    Args:
        origin: 1 takes x and y for MATLAB's pixels, as the authors' code does. 0 reads them as
            pysaliency does, half a pixel further right and down.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: The file of fixations is damaged, or holds something else.

    Example:
        >>> image, gaze = OSIE("data/osie")[0]
        >>> image.shape, gaze.fixations.shape
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]))
    """

    layout = "data/stimuli/<n>.jpg and data/eye/fixations.mat"
    publisher = "Xu et al., as predicting-human-gaze-beyond-pixels on GitHub"
    DENSITY_SIGMA = 24.0

    def __init__(self, root: str | os.PathLike[str], *, origin: int = 1, **transforms: Any) -> None:
        super().__init__(root, origin, self.DENSITY_SIGMA, **transforms)

    def _scan(self) -> list[Path]:
        folder = self._folder("stimuli")
        source = folder.parent / "eye" / "fixations.mat"
        if not source.is_file():
            raise self._not_found()
        points = matlab.read_scanpaths(source)
        images, self._written = [folder / name for name in points], list(points.values())
        if missing := [image for image in images if not image.is_file()]:
            raise FileNotFoundError(f"{source} has fixations for {listing(missing)}: missing")
        self.truth_files = [source]
        return images


def _describe_density(sigma: float | None) -> str:
    width = f"{sigma:g} pixels" if sigma else f"{SIGMA_SHARE:.0%} of the longer side"
    return f"the density is a Gaussian of sigma {width}"
