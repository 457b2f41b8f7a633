"""Salient-object sets. An item is an image and its bool `(1, H, W)` mask."""

import filecmp
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from torchsal.datasets.base import SaliencyDataset, check_size, find_folder, listing, subfolders
from torchsal.datasets.reading import read_mask
from torchsal.io import find_images, is_output

_IMAGE_FOLDERS = ("images", "image", "imgs", "img")
_MASK_FOLDERS = ("masks", "mask", "gt", "ground_truth", "ground_truth_mask")


class ObjectDataset(SaliencyDataset):
    """Images with masks, paired by stem. `masks` holds each image's mask file."""

    image_folder: ClassVar[str]
    mask_folder: ClassVar[str]

    def _scan(self) -> list[Path]:
        masks = self._folder(self.mask_folder)
        images = self._folder(self.image_folder, masks.parent)
        return self._pair(_photographs(images), find_images(masks), _stem, _stem)

    def _target(self, index: int, image: Tensor) -> Tensor:
        return check_size(read_mask(self.masks[index]), image, f"the mask {self.masks[index]}")

    def _pair(
        self,
        images: Iterable[Path],
        masks: Iterable[Path],
        image_key: Callable[[Path], object],
        mask_key: Callable[[Path], object],
    ) -> list[Path]:
        """Set `masks`, and return the images. A file without a partner is an error."""
        images = sorted(images)
        by_key = _one_each(masks, mask_key, prefer_jpeg=False)
        if not images or not by_key:
            raise self._not_found()
        if lone := [image for image in images if image_key(image) not in by_key]:
            raise FileNotFoundError(f"no mask for {listing(lone)}")
        if unused := by_key.keys() - map(image_key, images):
            raise FileNotFoundError(
                f"no image for {listing(sorted(by_key[key] for key in unused))}"
            )
        self.masks = [by_key[image_key(image)] for image in images]
        return images

    def _pair_side_by_side(self, folder: Path) -> list[Path]:
        files = _photographs(folder)
        images = list(filter(_is_jpeg, files))
        homes = {image.parent for image in images}
        masks = (file for file in files if file.parent in homes and not _is_jpeg(file))
        return self._pair(images, masks, _without_suffix, _without_suffix)


class ASD(ObjectDataset):
    """1000 MSRA images with the masks of Achanta et al., CVPR 2009.

    The masks define the set, and their images may lie anywhere around them, among others.
    """

    layout = "binarymasks/<stem>.bmp, and <stem>.jpg in any folders beside it"
    publisher = "Achanta et al. at EPFL (masks) and Liu et al. at Microsoft Research Asia (images)"

    def _scan(self) -> list[Path]:
        folder = self._folder("binarymasks")
        masks = list(find_images(folder))
        stems = {mask.stem for mask in masks}
        for start in (folder.parent, self.root):
            files = [file for file in _photographs(start) if not file.is_relative_to(folder)]
            images = _one_each((f for f in files if f.stem in stems), _stem, prefer_jpeg=True)
            if images:
                break
        if others := sorted(f.name for f in files if _is_jpeg(f) and f.stem not in stems):
            warnings.warn(f"left out, as ASD has no mask for them: {listing(others)}", stacklevel=3)
        return self._pair(images.values(), masks, _stem, _stem)


class MSRAB(ObjectDataset):
    """5000 images of Liu et al., CVPR 2007, with the masks of Jiang et al., CVPR 2013."""

    layout = "MSRA-B/<stem>.jpg and MSRA-B/<stem>.png"
    publisher = "Liu et al. at Microsoft Research Asia (images) and Jiang et al. (masks)"

    def _scan(self) -> list[Path]:
        return self._pair_side_by_side(find_folder(self.root, "MSRA-B") or self.root)


class MSRA10K(ObjectDataset):
    """10,000 MSRA images with the masks of Cheng et al., TPAMI 2015."""

    layout = "MSRA10K_Imgs_GT/Imgs/<id>.jpg and <id>.png"
    publisher = "Cheng et al. at Nankai University"

    def _scan(self) -> list[Path]:
        return self._pair_side_by_side(self._folder("Imgs"))


class ECSSD(ObjectDataset):
    """1000 complex scenes of Yan et al., CVPR 2013."""

    layout = "images/<id>.jpg and ground_truth_mask/<id>.png"
    publisher = "Yan et al. at the Chinese University of Hong Kong"
    image_folder, mask_folder = "images", "ground_truth_mask"


class DUTS(ObjectDataset):
    """The test set of Wang et al., CVPR 2017."""

    layout = "DUTS-TE/DUTS-TE-Image/<stem>.jpg and DUTS-TE/DUTS-TE-Mask/<stem>.png"
    publisher = "Wang et al. at Dalian University of Technology"
    image_folder, mask_folder = "DUTS-TE-Image", "DUTS-TE-Mask"


class DUTOMRON(ObjectDataset):
    """The set of Yang et al., CVPR 2013."""

    layout = "DUT-OMRON-image/<stem>.jpg and pixelwiseGT-new-PNG/<stem>.png"
    publisher = "Yang et al. at Dalian University of Technology"
    image_folder, mask_folder = "DUT-OMRON-image", "pixelwiseGT-new-PNG"


class Folder(ObjectDataset):
    """Any images with masks: two parallel trees, or JPEGs beside their masks."""

    layout = "images/<path>.<ext> and masks/<path>.<ext>, or <stem>.jpg beside <stem>.png"

    def _scan(self) -> list[Path]:
        trees = _trees(self.root) or [t for t in _trees(self.root.parent) if self.root in t]
        trees = trees or [t for child in subfolders(self.root) for t in _trees(child)]
        if len(trees) > 1:
            sets = listing([images.parent for images, _ in trees])
            raise ValueError(f"{self.root} holds several sets; give one of: {sets}")
        if not trees:
            self._top = self.root
            return self._pair_side_by_side(self.root)
        self._top, masks = trees[0]
        return self._pair(
            _photographs(self._top), find_images(masks), _below(self._top), _below(masks)
        )

    def _name(self, image: Path) -> str:
        return image.relative_to(self._top).as_posix()


def _trees(folder: Path) -> list[tuple[Path, Path]]:
    """The folder's image and mask subfolders as a pair, if it has both under a usual name."""
    children = {child.name.lower(): child for child in subfolders(folder)}
    images = [children[name] for name in _IMAGE_FOLDERS if name in children]
    masks = [children[name] for name in _MASK_FOLDERS if name in children]
    return list(zip(images[:1], masks[:1], strict=False))


def _photographs(folder: Path) -> list[Path]:
    """The images below a folder, less any maps that torchsal wrote among them."""
    return [file for file in find_images(folder) if not is_output(file)]


def _one_each(
    files: Iterable[Path], key: Callable[[Path], object], *, prefer_jpeg: bool
) -> dict[object, Path]:
    """One file a key. Sets ship strays in another format; other namesakes must be copies."""
    namesakes = defaultdict(list)
    for file in sorted(files):
        namesakes[key(file)].append(file)
    chosen = {}
    for name, group in namesakes.items():
        first, *rest = [file for file in group if _is_jpeg(file) == prefer_jpeg] or group
        if not all(filecmp.cmp(first, file, shallow=False) for file in rest):
            raise ValueError(f"cannot tell which is meant of {listing([first, *rest])}")
        chosen[name] = first
    return chosen


def _is_jpeg(file: Path) -> bool:
    return file.suffix.lower() in (".jpg", ".jpeg")


def _stem(file: Path) -> str:
    return file.stem


def _without_suffix(file: Path) -> Path:
    return file.with_suffix("")


def _below(folder: Path) -> Callable[[Path], Path]:
    return lambda file: _without_suffix(file.relative_to(folder))
