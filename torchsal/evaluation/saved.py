"""Maps that are already on disk, whoever made them."""

import copy
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from torch import Tensor

from torchsal.datasets import SaliencyDataset
from torchsal.io import find_images


class SavedMaps:
    """A method whose maps are the image files in `folder`, named after the dataset's images.

    The map of `a/x.jpg` is `a/x.jpg.png` or `a/x.png`, in any image format. It may also lie under
    the names of the folders above the image, as after `torchsal run` on the dataset's root.
    The dataset's own files are never taken for maps, unless the folder holds its masks alone.

    Args:
        suffix: Follows the image's stem in each name, such as "_FT" in `x_FT.png`.
        postprocess: Applied to each batch of maps, as float `(B, 1, H, W)`.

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
    ) -> None:
        self.folder, self.suffix, self.postprocess = Path(folder), suffix, postprocess
        # Where names differ only in format, a PNG comes last and wins.
        files = sorted(find_images(folder), key=lambda file: (file.suffix.lower() == ".png", file))
        self._listed = files
        self._index(files)

    def __repr__(self) -> str:
        then = f", postprocess={self.postprocess}" if self.postprocess else ""
        return f"SavedMaps({str(self.folder)!r}, suffix={self.suffix!r}{then})"

    def apart_from(self, dataset: SaliencyDataset) -> "SavedMaps":
        """These maps, less the dataset's own photographs and ground truth, under any name."""
        own = set(map(_identity, [*dataset.images, *dataset.truth_files])) - {None}
        maps = copy.copy(self)
        maps._index([file for file in self._listed if _identity(file) not in own])
        return maps

    def are_masks_of(self, dataset: SaliencyDataset) -> bool:
        """Whether the folder holds the ground truth alone, so that scoring it was the intent."""
        return set(map(_identity, self._listed)) <= set(map(_identity, dataset.truth_files))

    def find(self, image: PurePath, name: str) -> Path | None:
        """The map of the file `image`, which its dataset calls `name`."""
        keys = (key + self.suffix for key in _keys(image, name))
        return next((self._files[key] for key in keys if key in self._files), None)

    def _index(self, files: list[Path]) -> None:
        keys = (file.relative_to(self.folder).with_suffix("").as_posix() for file in files)
        self._files = dict(zip(keys, files, strict=True))


def find_saved_maps(
    folder: str | os.PathLike[str],
    dataset: SaliencyDataset,
    postprocess: Callable[[Tensor], Tensor] | None = None,
) -> dict[str, SavedMaps]:
    """The methods in a folder, by label: the folder's name, or each METHOD of `x_METHOD.png`.

    Raises:
        FileNotFoundError: It holds no map of any of the dataset's images.

    Example:
        >>> list(find_saved_maps("my-model", torchsal.datasets.ECSSD("data/ecssd")))
        ['my-model']
    """
    plain = SavedMaps(folder, postprocess=postprocess).apart_from(dataset)
    if any(map(plain.find, dataset.images, dataset.names)):
        return {Path(folder).resolve().name: plain}
    known = {
        key for pair in zip(dataset.images, dataset.names, strict=True) for key in _keys(*pair)
    }
    labels = {
        key[cut + 1 :]
        for key in plain._files
        for cut, letter in enumerate(key)
        if letter == "_" and key[:cut] in known and "/" not in key[cut:]
    }
    if not labels:
        example = Path(folder, dataset.names[0]).with_suffix(".png")
        raise FileNotFoundError(
            f"{folder} holds no maps of these images, such as {example}; "
            "the dataset's own files do not count"
        )
    return {
        label: SavedMaps(folder, suffix=f"_{label}", postprocess=postprocess)
        for label in sorted(labels)
    }


def _identity(file: Path) -> tuple[int, int] | Path | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else file.resolve()


def _keys(image: PurePath, name: str) -> Iterator[str]:
    """The paths, less their extension, that an image's map may have; the most specific first."""
    for start in range(len(image.parts) - len(PurePath(name).parts) + 1):
        tail = PurePath(*image.parts[start:])
        yield tail.as_posix()
        yield tail.with_suffix("").as_posix()
