"""Maps that are already on disk, whoever made them."""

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

    Args:
        suffix: Follows the image's stem in each name, such as "_FT" in `x_FT.png`.
        postprocess: Applied to each batch of maps, as float `(B, 1, H, W)`.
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
        self._files = {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}

    def __repr__(self) -> str:
        then = f", postprocess={self.postprocess}" if self.postprocess else ""
        return f"SavedMaps({str(self.folder)!r}, suffix={self.suffix!r}{then})"

    def find(self, image: PurePath, name: str) -> Path | None:
        """The map of the file `image`, which its dataset calls `name`."""
        keys = (key + self.suffix for key in _keys(image, name))
        return next((self._files[key] for key in keys if key in self._files), None)


def find_saved_maps(
    folder: str | os.PathLike[str],
    dataset: SaliencyDataset,
    postprocess: Callable[[Tensor], Tensor] | None = None,
) -> dict[str, SavedMaps]:
    """The methods in a folder, by label: the folder's name, or each METHOD of `x_METHOD.png`."""
    plain = SavedMaps(folder, postprocess=postprocess)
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
        raise FileNotFoundError(f"{folder} holds no maps of these images, such as {example}")
    return {
        label: SavedMaps(folder, suffix=f"_{label}", postprocess=postprocess)
        for label in sorted(labels)
    }


def _keys(image: PurePath, name: str) -> Iterator[str]:
    """The paths, less their extension, that an image's map may have; the most specific first."""
    for start in range(len(image.parts) - len(PurePath(name).parts) + 1):
        tail = PurePath(*image.parts[start:])
        yield tail.as_posix()
        yield tail.with_suffix("").as_posix()
