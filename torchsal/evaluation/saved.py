"""Maps that are already on disk, whoever made them."""

import copy
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Subset

from torchsal.datasets import read_map
from torchsal.datasets.maps import FLOAT_SUFFIXES
from torchsal.datasets.names import ImageNames, image_names
from torchsal.io import IMAGE_SUFFIXES, find_images
from torchsal.metrics.inputs import to_levels
from torchsal.ops.resample import resize

_PREFERRED = {".png": 1, ".npy": 2}  # where names differ only in format
_MOST_SURVEYED = 8
# How far from 0 the log of a density's sum lies: after rounding to half precision, or resizing.
_ROUNDED, _RESIZED = 0.01, math.log(100)


class SavedMaps:
    """A method whose maps are the files in `folder`, named after the dataset's images.

    The map of `a/x.jpg` is `a/x.jpg.png` or `a/x.png`, in any image format or as `.npy`. It may
    also lie under the names of the folders above the image, as after `torchsal run` on the
    dataset's root. The dataset's own files are never taken for maps, unless the folder holds its
    masks alone.

    Any dataset will do that has `names`, or `images` as paths, with an entry for each item.

    Args:
        suffix: Follows the image's stem in each name, such as "_FT" in `x_FT.png`.
        postprocess: Applied to each batch of maps, as float `(B, 1, H, W)`.
        log_density: Whether the files hold natural logarithms, so that their exponential is the
            map. By default their values decide.

    Attributes:
        files: After `of`, each item's map, or `None` where it has none.
        notes: After `of`, what a reader of the scores should know of these maps.

    Raises:
        OSError: The folder cannot be listed.

    Example:
        >>> dataset = torchsal.datasets.ECSSD("data/ecssd")
        >>> list(torchsal.evaluate({"mine": SavedMaps("my-model")}, dataset))
        ['mine']
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        suffix: str = "",
        postprocess: Callable[[Tensor], Tensor] | None = None,
        log_density: bool | None = None,
    ) -> None:
        self.folder, self.suffix, self.postprocess = Path(folder), suffix, postprocess
        self.log_density = log_density
        self.files: list[Path | None] = []
        self.notes: list[str] = []
        self._uses, self._slack = Counter[Path | None](), 0.0
        self._listed = sorted(
            find_images(folder, suffixes=IMAGE_SUFFIXES | FLOAT_SUFFIXES),
            key=lambda file: (_PREFERRED.get(file.suffix.lower(), 0), file),
        )
        self._index(self._listed)

    def __repr__(self) -> str:
        then = f", postprocess={self.postprocess}" if self.postprocess else ""
        log = f", log_density={self.log_density}" if self.log_density is not None else ""
        return f"SavedMaps({str(self.folder)!r}, suffix={self.suffix!r}{then}{log})"

    def find(self, image: PurePath, name: str) -> Path | None:
        """The map of the file `image`, which its dataset calls `name`."""
        keys = (key + self.suffix for key in _keys(image, name))
        return next((self._by_key[key] for key in keys if key in self._by_key), None)

    def of(self, dataset: Any) -> "SavedMaps":
        """A copy that has found the maps of this dataset's images, and can `read` them."""
        maps, (names, paths) = copy.copy(self), _image_names(dataset)
        truth = _identities(_truth_files(dataset))
        if truth and _identities(self._listed) <= truth:  # So scoring it was the intent.
            maps.notes = ["these maps are the dataset's own ground truth"]
        else:
            maps.notes = []
            maps._index(self._apart_from(dataset))
        maps.files = list(map(maps.find, paths, names))
        maps._uses = Counter(maps.files)
        maps._slack = maps._survey()
        return maps

    def read(self, index: int) -> Tensor:
        """One item's `(1, H, W)` map at its own size, as uint8 or float32."""
        if (file := self.files[index]) is None:
            raise FileNotFoundError(f"no map in {self.folder}")
        if self._uses[file] > 1:
            raise ValueError(f"{file} could be the map of {self._uses[file]} images")
        saved = read_map(file)
        if self.log_density or _log_mass(saved) < self._slack:
            if not saved.is_floating_point():
                raise ValueError(f"{file} has 8-bit levels, which cannot be a log density")
            saved = (saved - saved.max()).exp_()
        if not saved.isfinite().all():
            raise ValueError(f"{file} holds values that are not finite")
        return saved

    def fit(self, saved: Tensor, size: Sequence[int], has_fixations: bool) -> Tensor:
        """What `read` gave, as the `(1, 1, *size)` map to score, on the same device."""
        saliency = resize(saved[None], size)
        if saved.dtype == torch.uint8 and not self.postprocess:
            # Its levels are kept exactly, and not stretched twice.
            levels = saliency.float().round().byte()
            return levels / 255 if has_fixations else levels
        saliency = saliency / 255 if saved.dtype == torch.uint8 else saliency
        saliency = self.postprocess(saliency) if self.postprocess else saliency
        return saliency if has_fixations else to_levels(saliency)

    def _index(self, files: list[Path]) -> None:
        keys = (file.relative_to(self.folder).with_suffix("").as_posix() for file in files)
        self._by_key = dict(zip(keys, files, strict=True))

    def _apart_from(self, dataset: Any) -> list[Path]:
        """The folder's files, less the dataset's photographs and ground truth, under any name."""
        photographs = [path for path in _image_names(dataset).paths if path.is_absolute()]
        own = _identities([*photographs, *_truth_files(dataset)])
        return [file for file in self._listed if _identity(file) not in own]

    def _survey(self) -> float:
        """The `_log_mass` below which a file is a log density, from an even sample of them."""
        floats = [file for file in self.files if file and file.suffix.lower() in FLOAT_SUFFIXES]
        if self.log_density is False:
            return 0
        masses = []
        for file in floats[:: len(floats) // _MOST_SURVEYED + 1]:
            with suppress(OSError, ValueError):  # It is reported when its turn comes to be scored.
                masses.append(_log_mass(read_map(file)))
        are_logs = min(masses, default=1) < _ROUNDED or max(masses, default=math.inf) < _RESIZED
        if self.log_density or are_logs:
            self.notes.append("read as log densities, so their exponential is scored")
        return _RESIZED if are_logs else _ROUNDED


def find_saved_maps(
    folder: str | os.PathLike[str],
    dataset: Any,
    postprocess: Callable[[Tensor], Tensor] | None = None,
) -> dict[str, SavedMaps]:
    """The methods in a folder, by label: the folder's name, or each METHOD of `x_METHOD.png`.

    Raises:
        FileNotFoundError: It holds no map of any of the dataset's images.
        TypeError: The dataset does not name its images.

    Example:
        >>> list(find_saved_maps("my-model", torchsal.datasets.ECSSD("data/ecssd")))
        ['my-model']
    """
    plain, (names, paths) = SavedMaps(folder, postprocess=postprocess), _image_names(dataset)
    plain._index(plain._apart_from(dataset))
    if any(map(plain.find, paths, names)):
        return {Path(folder).resolve().name: plain}
    known = {key for pair in zip(paths, names, strict=True) for key in _keys(*pair)}
    labels = {
        key[cut + 1 :]
        for key in plain._by_key
        for cut, letter in enumerate(key)
        if letter == "_" and key[:cut] in known and "/" not in key[cut:]
    }
    if not labels:
        example = Path(folder, names[0]).with_suffix(".png")
        raise FileNotFoundError(
            f"{folder} holds no maps of these images, such as {example}; "
            "the dataset's own files do not count"
        )
    return {
        label: SavedMaps(folder, suffix=f"_{label}", postprocess=postprocess)
        for label in sorted(labels)
    }


def _log_mass(saved: Tensor) -> float:
    """How far a map is from a log density: the size of the log of its exponential's sum."""
    if not saved.is_floating_point() or not saved.max() <= 0 or saved.min() == 0:
        return math.inf
    return abs(saved.logsumexp((0, 1, 2)).item())


def _image_names(dataset: Any) -> ImageNames:
    if not (found := image_names(dataset)):
        raise TypeError(
            "saved maps are found by file name, so the dataset needs `names`, "
            "or `images` as paths, with an entry for each item"
        )
    return found


def _truth_files(dataset: Any) -> list[PurePath]:
    if isinstance(dataset, Subset):
        return _truth_files(dataset.dataset)
    return list(getattr(dataset, "truth_files", ()))


def _identities(files: Sequence[PurePath]) -> set[object]:
    return {identity for identity in map(_identity, files) if identity}


def _identity(file: PurePath) -> tuple[int, int] | Path | None:
    try:
        status = Path(file).stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else Path(file).resolve()


def _keys(image: PurePath, name: str) -> Iterator[str]:
    """The paths, less their extension, that an image's map may have; the most specific first."""
    named = PurePath(name)
    tails = range(len(image.parts) - len(named.parts) + 1)
    for tail in (*(PurePath(*image.parts[start:]) for start in tails), named):
        yield tail.as_posix()
        yield tail.with_suffix("").as_posix()
