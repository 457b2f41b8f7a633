"""Pairing images with their masks, in the layouts that sets come in."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from torchsal.datasets.base import (
    SaliencyDataset,
    check_size,
    listing,
    photographs,
    subfolders,
)
from torchsal.datasets.masks import MaskReader
from torchsal.io import find_images, read_image

_IMAGE_FOLDERS = ("images", "image", "imgs", "img")
_MASK_FOLDERS = (
    *("masks", "mask", "gt", "ground_truth", "ground_truth_mask"),
    *("annotations", "annotation", "gts", "groundtruth"),
)


class ObjectDataset(SaliencyDataset):
    """Images with masks, paired by stem. An item is an image and its bool `(1, H, W)` mask.

    Attributes:
        masks: Each image's mask file.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> torchsal.datasets.ECSSD("data/ecssd").masks[0].name
        'a.png'
    """

    image_folder: ClassVar[str]
    mask_folder: ClassVar[str]

    @cached_property
    def reader(self) -> MaskReader:
        """How the masks are read. A named set has its published rule."""
        return MaskReader()

    def reading(self) -> str:
        return str(self.reader)

    def notes(self) -> list[str]:
        return [f"masks were read as {self.reading()}"]

    def _scan(self) -> list[Path]:
        masks = self._folder(self.mask_folder)
        images = self._folder(self.image_folder, masks.parent)
        return self._pair(photographs(images), find_images(masks), stem_of, stem_of)

    def _item(self, index: int) -> tuple[Tensor, Tensor]:
        mask = self._mask(index)
        image = self._image(index, mask)
        return image, check_size(mask, image, f"the mask {self.masks[index]}")

    def _mask(self, index: int) -> Tensor:
        return self.reader(self.masks[index])

    def _image(self, index: int, mask: Tensor) -> Tensor:
        return read_image(self.images[index])

    def _pair(
        self,
        images: Iterable[Path],
        masks: Iterable[Path],
        image_key: Callable[[Path], object],
        mask_key: Callable[[Path], object],
    ) -> list[Path]:
        """Set `masks`, and return the images. A file without a partner of its own is an error."""
        masks = list(masks)
        images = sorted(one_each(images, image_key, "share one mask").values())
        by_key = one_each(masks, mask_key, "are masks of one image", lambda f: not is_jpeg(f))
        if not images or not by_key:
            raise self._not_found()
        if lone := [image for image in images if image_key(image) not in by_key]:
            raise FileNotFoundError(f"no mask for {listing(lone)}")
        if unused := by_key.keys() - map(image_key, images):
            raise FileNotFoundError(
                f"no image for {listing(sorted(by_key[key] for key in unused))}"
            )
        self.masks = [by_key[image_key(image)] for image in images]
        self.truth_files += masks
        return images

    def _pair_side_by_side(self, folder: Path) -> list[Path]:
        files = photographs(folder)
        images = list(filter(is_jpeg, files))
        homes = {image.parent for image in images}
        masks = (file for file in files if file.parent in homes and not is_jpeg(file))
        return self._pair(images, masks, _without_suffix, _without_suffix)

    def _pair_either_way(self, folder: Path) -> tuple[Path, list[Path]]:
        """The folder of the images, and those: in two parallel trees, or beside their masks."""
        trees = parallel_trees(folder) or [t for t in parallel_trees(folder.parent) if folder in t]
        trees = trees or [t for child in subfolders(folder) for t in parallel_trees(child)]
        if len(trees) > 1:
            sets = listing([images.parent for images, _ in trees])
            raise ValueError(f"{folder} holds several sets; give one of: {sets}")
        if not trees:
            return folder, self._pair_side_by_side(folder)
        top, masks = trees[0]
        return top, self._pair(photographs(top), find_images(masks), _below(top), _below(masks))


def parallel_trees(folder: Path) -> list[tuple[Path, Path]]:
    """The folder's image and mask subfolders as a pair, if it has both under a usual name."""
    children = {child.name.lower(): child for child in subfolders(folder)}
    images = [children[name] for name in _IMAGE_FOLDERS if name in children]
    masks = [children[name] for name in _MASK_FOLDERS if name in children]
    return list(zip(images[:1], masks[:1], strict=False))


def one_each(
    files: Iterable[Path],
    key: Callable[[Path], object],
    clash: str,
    prefer: Callable[[Path], bool] = bool,
) -> dict[object, Path]:
    """One file a key. Sets ship strays in another format; other namesakes must be copies."""
    namesakes = defaultdict(list)
    for file in sorted(files):
        namesakes[key(file)].append(file)
    chosen = {}
    for name, group in namesakes.items():
        first, *rest = list(filter(prefer, group)) or group
        if not all(filecmp.cmp(first, file, shallow=False) for file in rest):
            raise ValueError(f"{listing([first, *rest])} {clash}: cannot tell which is meant")
        chosen[name] = first
    return chosen


def is_jpeg(file: Path) -> bool:
    return file.suffix.lower() in (".jpg", ".jpeg")


def stem_of(file: Path) -> str:
    return file.stem


def _without_suffix(file: Path) -> Path:
    return file.with_suffix("")


def _below(folder: Path) -> Callable[[Path], Path]:
    return lambda file: _without_suffix(file.relative_to(folder))
