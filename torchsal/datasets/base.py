"""What all datasets share: finding their folders, pairing their files and serving items."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor
from torch.utils.data import Dataset

from torchsal.io import find_images, is_litter, is_output

_SEARCH_DEPTH = 4


class SaliencyDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image, `(3, H, W)` as `read_image` gives it, and its ground truth.

    Args:
        root: The set's folder as distributed, or one a little above or below it.
        transform: Applied to each image.
        target_transform: Applied to each ground truth.

    Attributes:
        images: Each image's file.
        names: Each image's name within the set, as reports show it.
        truth_files: The files that hold ground truth, which are never taken for saved maps.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> dataset = torchsal.datasets.ECSSD("data/ecssd", transform=lambda image: image / 255)
        >>> dataset.names[0], dataset[0][0].dtype
        ('a.jpg', torch.float32)
    """

    layout: ClassVar[str]
    publisher: ClassVar[str | None] = None

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        self.root = Path(root).expanduser().resolve()
        self.transform = transform
        self.target_transform = target_transform
        if not self.root.is_dir():
            raise self._not_found()
        self.truth_files: list[Path] = []
        self.images = self._scan()
        if not self.images:
            raise self._not_found()
        self.names = [self._name(image) for image in self.images]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, target = self._item(index)
        return (
            self.transform(image) if self.transform else image,
            self.target_transform(target) if self.target_transform else target,
        )

    def reading(self) -> str:
        """The rule by which the ground truth is read, for the record."""
        return "as the dataset gives it"

    def notes(self) -> list[str]:
        """What a reader of scores should know of how the set was read."""
        return []

    def _scan(self) -> list[Path]:
        """List the images, and note where their ground truth is."""
        raise NotImplementedError

    def _item(self, index: int) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def _name(self, image: Path) -> str:
        return image.name

    def _folder(self, name: str, *starts: Path) -> Path:
        """The folder of this name nearest to one of `starts`, or else to the root."""
        for start in (*starts, self.root):
            if folder := find_folder(start, name):
                return folder
        raise self._not_found()

    def _not_found(self) -> FileNotFoundError:
        source = f" It is published by {self.publisher}." if self.publisher else ""
        return FileNotFoundError(
            f"no {type(self).__name__} dataset in {self.root}: expected {self.layout}.{source}"
        )


def find_folder(start: Path, name: str) -> Path | None:
    """The folder called `name` that is `start`, lies least deep below it, or lies beside it."""
    level = [start]
    for _ in range(_SEARCH_DEPTH + 1):
        matches = [folder for folder in level if folder.name.casefold() == name.casefold()]
        if len(matches) > 1:
            raise ValueError(f"{start} holds several sets; give one of: {listing(matches)}")
        if matches:
            return matches[0]
        level = [child for folder in level for child in subfolders(folder)]
    return start.parent / name if (start.parent / name).is_dir() else None


def subfolders(folder: Path) -> list[Path]:
    """The folder's subfolders in order, less litter; none if it cannot be listed."""
    _, names, _ = next(os.walk(folder), (folder, [], []))
    return [folder / name for name in sorted(names) if not is_litter(name)]


def photographs(folder: Path) -> list[Path]:
    """The images below a folder, less any maps that torchsal wrote among them."""
    return [file for file in find_images(folder) if not is_output(file)]


def listing(items: Sequence[object], most: int = 10) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def check_size(truth: Tensor, image: Tensor, source: object) -> Tensor:
    """Return `truth` if it has the image's size. Ground truth is never resized."""
    if truth.shape[-2:] != image.shape[-2:]:
        raise ValueError(
            f"{source} is {truth.shape[-1]}×{truth.shape[-2]}, "
            f"but its image is {image.shape[-1]}×{image.shape[-2]}"
        )
    return truth
