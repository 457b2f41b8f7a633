"""Eye-tracking sets. An item is an image and its `Gaze`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchsal.datasets.base import SaliencyDataset, check_size, listing
from torchsal.datasets.maps import read_map
from torchsal.datasets.masks import MaskReader
from torchsal.io import find_images, is_output, read_image
from torchsal.io.decode import read_size


class Gaze(NamedTuple):
    """Where people looked. Both fields are `(1, H, W)`.

    Example:
        >>> fixations, density = Toronto("data/toronto")[0][1]
        >>> fixations.dtype, float(density.max())
        (torch.uint8, 1.0)
    """

    fixations: Tensor
    """The number of fixations on each pixel, uint8."""
    density: Tensor
    """The blurred fixations, float32, with a peak of 1."""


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

    def fixations(self, index: int) -> Tensor:
        return torch.from_numpy(self._counts[index].astype(np.uint8, order="C"))[None]

    def _scan(self) -> list[Path]:
        folder = self._folder("Original Image Set")
        self._source = folder.parent / "origfixdata.mat"
        if not self._source.is_file():
            raise self._not_found()
        self._counts = _read_cells(self._source)
        images = [folder / f"{number}.jpg" for number in range(1, len(self._counts) + 1)]
        if missing := [image for image in images if not image.is_file()]:
            raise FileNotFoundError(f"{self._source} has fixations for {listing(missing)}: missing")
        return images

    def _item(self, index: int) -> tuple[Tensor, Gaze]:
        image = read_image(self.images[index])
        source = f"the fixation map of {self.names[index]} in {self._source}"
        fixations = check_size(self.fixations(index), image, source)
        return image, Gaze(fixations, _blur_points(fixations[0], self.DENSITY_SIGMA)[None])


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

    def fixations(self, index: int) -> Tensor:
        return MaskReader()(self._file(self.images[index], "fixPts")).to(torch.uint8)

    def _scan(self) -> list[Path]:
        self._maps = self._folder("ALLFIXATIONMAPS")
        files = find_images(self._folder("ALLSTIMULI", self._maps.parent))
        images = sorted(file for file in files if not is_output(file))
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


class OSIE(FixationDataset):
    """700 everyday scenes seen by 15 people, of Xu et al., Journal of Vision 2014.

    The density is the fixations blurred with a Gaussian whose sigma is `DENSITY_SIGMA` pixels.

    `FixationDataset` describes the items, and `SaliencyDataset` the common arguments.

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

    def fixations(self, index: int) -> Tensor:
        height, width = read_size(self.images[index])
        x, y = self._points[index]
        # Pixel centres count from 1. Fixations off the picture fall into no bin.
        counts = np.histogram2d(y, x, (np.arange(height + 1) + 0.5, np.arange(width + 1) + 0.5))[0]
        return torch.from_numpy(counts.astype(np.uint8, order="C"))[None]

    def _scan(self) -> list[Path]:
        folder = self._folder("stimuli")
        source = folder.parent / "eye" / "fixations.mat"
        if not source.is_file():
            raise self._not_found()
        points = _read_scanpaths(source)
        images, self._points = [folder / name for name in points], list(points.values())
        if missing := [image for image in images if not image.is_file()]:
            raise FileNotFoundError(f"{source} has fixations for {listing(missing)}: missing")
        return images

    def _item(self, index: int) -> tuple[Tensor, Gaze]:
        image, fixations = read_image(self.images[index]), self.fixations(index)
        return image, Gaze(fixations, _blur_points(fixations[0], self.DENSITY_SIGMA)[None])


def _read_matlab(path: Path, **options: Any) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        return loadmat(path, **options)
    except Exception as error:  # SciPy raises many types on damaged data.
        raise ValueError(f"cannot read {path}: {error}") from error


def _read_scanpaths(path: Path) -> dict[str, np.ndarray]:
    """The (2, N) x and y of all viewers' fixations in OSIE's MATLAB file, by the image's name."""

    def gathered(viewers: Any) -> np.ndarray:
        return np.hstack([np.vstack([v["fix_x"], v["fix_y"]]) for v in np.atleast_1d(viewers)])

    variables = _read_matlab(path, simplify_cells=True)
    try:
        entries = np.atleast_1d(variables["fixations"])
        return {entry["img"]: gathered(entry["subjects"]) for entry in entries}
    except (LookupError, TypeError) as error:
        raise ValueError(
            f"{path} has no cell array named fixations, of img and subjects"
        ) from error


def _read_cells(path: Path) -> list[np.ndarray]:
    """The fixation maps in Toronto's MATLAB file, whose variable has had two names."""
    variables = _read_matlab(path, variable_names=("white", "eyeData"))
    cells = variables.get("white", variables.get("eyeData"))
    if cells is None or cells.dtype != object:
        raise ValueError(f"{path} has no cell array named white or eyeData")
    return list(cells.flat)


def _blur_points(counts: Tensor, sigma: float) -> Tensor:
    """The sum of a Gaussian on each point, scaled to a peak of 1."""
    rows, columns = counts.nonzero().unbind(1)
    down, across = (
        torch.exp(-((torch.arange(size)[:, None] - points).double() / sigma).square() / 2)
        for size, points in zip(counts.shape, (rows, columns), strict=True)
    )
    density = (down * counts[rows, columns]) @ across.T
    return (density / density.max().clamp(min=1)).float()
