"""Salient-object sets. An item is an image and its bool `(1, H, W)` mask."""

import filecmp
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, get_args

import torch
from torch import Tensor

from torchsal.datasets import matlab
from torchsal.datasets.base import (
    SaliencyDataset,
    check_size,
    find_folder,
    listing,
    photographs,
    subfolders,
)
from torchsal.datasets.masks import MaskReader
from torchsal.detectors import settings
from torchsal.io import find_images, read_image
from torchsal.io.decode import read_size
from torchsal.metrics.labels import Reading
from torchsal.ops.resample import resize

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
        >>> ECSSD("data/ecssd").masks[0].name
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
        return self._pair(photographs(images), find_images(masks), _stem, _stem)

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
        images = sorted(_one_each(images, image_key, "share one mask").values())
        by_key = _one_each(masks, mask_key, "are masks of one image", lambda f: not _is_jpeg(f))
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
        images = list(filter(_is_jpeg, files))
        homes = {image.parent for image in images}
        masks = (file for file in files if file.parent in homes and not _is_jpeg(file))
        return self._pair(images, masks, _without_suffix, _without_suffix)

    def _pair_either_way(self, folder: Path) -> tuple[Path, list[Path]]:
        """The folder of the images, and those: in two parallel trees, or beside their masks."""
        trees = _trees(folder) or [t for t in _trees(folder.parent) if folder in t]
        trees = trees or [t for child in subfolders(folder) for t in _trees(child)]
        if len(trees) > 1:
            sets = listing([images.parent for images, _ in trees])
            raise ValueError(f"{folder} holds several sets; give one of: {sets}")
        if not trees:
            return folder, self._pair_side_by_side(folder)
        top, masks = trees[0]
        return top, self._pair(photographs(top), find_images(masks), _below(top), _below(masks))


class ASD(ObjectDataset):
    """1000 MSRA images with the masks of Achanta et al., CVPR 2009.

    The masks define the set, and their images may lie anywhere around them, among others.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = ASD("data/asd")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "binarymasks/<stem>.bmp, and <stem>.jpg in any folders beside it"
    publisher = "Achanta et al. at EPFL (masks) and Liu et al. at Microsoft Research Asia (images)"

    def _scan(self) -> list[Path]:
        folder = self._folder("binarymasks")
        masks = list(find_images(folder))
        stems = {mask.stem for mask in masks}
        for start in (folder.parent, self.root):
            files = [file for file in photographs(start) if not file.is_relative_to(folder)]
            namesakes = [file for file in files if file.stem in stems]
            images = _one_each(namesakes, _stem, "share one mask", _is_jpeg)
            if images:
                break
        if others := sorted(f.name for f in files if _is_jpeg(f) and f.stem not in stems):
            warnings.warn(f"left out, as ASD has no mask for them: {listing(others)}", stacklevel=3)
        # Such as MSRA-B's own masks, which lie beside its images.
        homes = {image.parent for image in images.values()}
        self.truth_files += [f for f in namesakes if f.parent in homes and f != images[f.stem]]
        return self._pair(images.values(), masks, _stem, _stem)


class MSRAB(ObjectDataset):
    """5000 images of Liu et al., CVPR 2007, with the masks of Jiang et al., CVPR 2013.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = MSRAB("data/msra-b")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "MSRA-B/<stem>.jpg and <stem>.png, side by side or in image/ and annotation/"
    publisher = "Liu et al. at Microsoft Research Asia (images) and Jiang et al. (masks)"

    def _scan(self) -> list[Path]:
        return self._pair_either_way(find_folder(self.root, "MSRA-B") or self.root)[1]


class MSRA10K(ObjectDataset):
    """10,000 MSRA images with the masks of Cheng et al., TPAMI 2015.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = MSRA10K("data/msra10k")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "MSRA10K_Imgs_GT/Imgs/<id>.jpg and <id>.png"
    publisher = "Cheng et al. at Nankai University"

    def _scan(self) -> list[Path]:
        return self._pair_side_by_side(self._folder("Imgs"))


class ECSSD(ObjectDataset):
    """1000 complex scenes of Yan et al., CVPR 2013.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = ECSSD("data/ecssd")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "images/<id>.jpg and ground_truth_mask/<id>.png"
    publisher = "Yan et al. at the Chinese University of Hong Kong"
    image_folder, mask_folder = "images", "ground_truth_mask"


class DUTS(ObjectDataset):
    """The test set of Wang et al., CVPR 2017.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = DUTS("data/duts")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "DUTS-TE/DUTS-TE-Image/<stem>.jpg and DUTS-TE/DUTS-TE-Mask/<stem>.png"
    publisher = "Wang et al. at Dalian University of Technology"
    image_folder, mask_folder = "DUTS-TE-Image", "DUTS-TE-Mask"
    # Published at another size than their masks.
    _MISFITS = ("ILSVRC2012_test_00036002", "sun_bcogaqperiljqupq")

    def notes(self) -> list[str]:
        misfits = [
            image.name
            for image, mask in zip(self.images, self.masks, strict=True)
            if image.stem in self._MISFITS and _differ_in_size(image, mask)
        ]
        resized = [f"images resized to their masks: {listing(misfits)}"] if misfits else []
        return [*super().notes(), *resized]

    def _image(self, index: int, mask: Tensor) -> Tensor:
        image = super()._image(index, mask)
        if self.images[index].stem not in self._MISFITS:
            return image
        return resize(image[None], mask.shape[-2:])[0].float().round().byte()


class DUTOMRON(ObjectDataset):
    """The set of Yang et al., CVPR 2013.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = DUTOMRON("data/dut-omron")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "DUT-OMRON-image/<stem>.jpg and pixelwiseGT-new-PNG/<stem>.png"
    publisher = "Yang et al. at Dalian University of Technology"
    image_folder, mask_folder = "DUT-OMRON-image", "pixelwiseGT-new-PNG"


class Repackaged(ObjectDataset):
    """A set that mostly circulates in other people's layouts: any that `Folder` reads."""

    folder_names: ClassVar[tuple[str, ...]]
    published_count: ClassVar[int]

    def notes(self) -> list[str]:
        # Such a layout cannot tell one set from another, or from a part of itself.
        counted = f"found {len(self)} images, where the published set has {self.published_count}"
        return super().notes() + [counted] * (len(self) != self.published_count)

    def _scan(self) -> list[Path]:
        home = self._home()
        is_named = home.name.casefold() in map(str.casefold, self.folder_names)
        if not is_named and not _trees(home) and any(map(_trees, subfolders(home))):
            raise self._not_found()  # Those are other sets.
        return self._pair_either_way(home)[1]

    def _home(self) -> Path:
        """The root, or the folder below it that is named after the set."""
        found = (find_folder(self.root, name) for name in self.folder_names)
        return next((f for f in found if f and f.is_relative_to(self.root)), self.root)


class PASCALS(Repackaged):
    """850 PASCAL VOC images of Li et al., CVPR 2014. The object is what most of 12 people chose.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = PASCALS("data/pascal-s")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "datasets/imgs/pascal/<n>.jpg and datasets/masks/pascal/<n>.png, or images/ and masks/"
    publisher = "Li et al. at Georgia Tech, as salObj.zip"
    folder_names, published_count = ("PASCAL-S", "PASCALS", "PASCAL_S", "salObj"), 850

    def _scan(self) -> list[Path]:
        # The archive has other sets beside this one, and maps under algmaps/pascal.
        home = self._home()
        for top in (*home.glob("*/datasets"), home / "datasets", home, *home.parents[:2]):
            images, masks = top / "imgs/pascal", top / "masks/pascal"
            if images.is_dir() and masks.is_dir():
                return self._pair(photographs(images), find_images(masks), _stem, _stem)
        return super()._scan()


class HKUIS(Repackaged):
    """4447 images of Li and Yu, CVPR 2015, with low contrast or several objects. All are taken.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = HKUIS("data/hku-is")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "HKU-IS/imgs/<id>.png and HKU-IS/gt/<id>.png"
    publisher = "Li and Yu at the University of Hong Kong"
    folder_names, published_count = ("HKU-IS", "HKUIS", "HKU_IS"), 4447


class SOD(Repackaged):
    """300 Berkeley segmentation images, with the objects of Movahedi and Elder, POCV 2010.

    It is published as seven people's boundaries, from which the masks are then drawn. Papers use
    ready-made masks, which are read in any layout that `Folder` knows, and are preferred.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = SOD("data/sod")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "SOD/SO<id>.mat and BSDS300/images/*/<id>.jpg, or images/ and masks/"
    publisher = "Movahedi and Elder at York University (boundaries) and Berkeley (images)"
    folder_names, published_count = ("SOD",), 300
    LEAST_CONFIDENCE = 0.7

    def reading(self) -> str:
        if self.masks[0].suffix != ".mat":
            return super().reading()
        return (
            f"the objects that people agree on with a confidence of {self.LEAST_CONFIDENCE}, or "
            "else the likeliest, drawn from their boundaries; ready-made masks may differ"
        )

    def _scan(self) -> list[Path]:
        home = self._home()
        boundaries = sorted(home.glob("SO*.mat"))
        if not boundaries or _trees(home):
            return super()._scan()
        stems = {file.stem[2:] for file in boundaries}
        files = photographs(self._folder("BSDS300", home) / "images")
        images = [file for file in files if file.stem in stems]
        return self._pair(images, boundaries, _stem, lambda file: file.stem[2:])

    def _mask(self, index: int) -> Tensor:
        if (file := self.masks[index]).suffix != ".mat":
            return super()._mask(index)
        return torch.from_numpy(matlab.read_boundaries(file, self.LEAST_CONFIDENCE))[None]


class Folder(ObjectDataset):
    """Any images with masks: two parallel trees, or JPEGs beside their masks.

    `ObjectDataset` describes the items, and `SaliencyDataset` the common arguments.

    Args:
        masks: "graded" takes levels above 128, and "labels" every value but the background. By
            default the set's own masks decide.

    Raises:
        FileNotFoundError: `root` has no such layout, or a file lacks its partner.
        ValueError: Files clash; or, for an item, the ground truth has another size.

    Example:
        >>> image, mask = Folder("data/folder")[0]
        >>> image.shape, mask.shape, mask.dtype
        (torch.Size([3, 48, 64]), torch.Size([1, 48, 64]), torch.bool)
    """

    layout = "images/<path>.<ext> and masks/<path>.<ext>, or <stem>.jpg beside <stem>.png"

    def __init__(
        self, root: str | os.PathLike[str], *, masks: Reading = "auto", **transforms: Any
    ) -> None:
        self._reading = settings.choice("masks", masks, get_args(Reading))
        super().__init__(root, **transforms)

    @cached_property
    def reader(self) -> MaskReader:
        return MaskReader.of(self.masks, self._reading)

    def _scan(self) -> list[Path]:
        self._top, images = self._pair_either_way(self.root)
        return images

    def _name(self, image: Path) -> str:
        return image.relative_to(self._top).as_posix()


def _trees(folder: Path) -> list[tuple[Path, Path]]:
    """The folder's image and mask subfolders as a pair, if it has both under a usual name."""
    children = {child.name.lower(): child for child in subfolders(folder)}
    images = [children[name] for name in _IMAGE_FOLDERS if name in children]
    masks = [children[name] for name in _MASK_FOLDERS if name in children]
    return list(zip(images[:1], masks[:1], strict=False))


def _one_each(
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


def _differ_in_size(image: Path, mask: Path) -> bool:
    with suppress(OSError):  # It is reported when its turn comes to be scored.
        return read_size(image) != read_size(mask)
    return False


def _is_jpeg(file: Path) -> bool:
    return file.suffix.lower() in (".jpg", ".jpeg")


def _stem(file: Path) -> str:
    return file.stem


def _without_suffix(file: Path) -> Path:
    return file.with_suffix("")


def _below(folder: Path) -> Callable[[Path], Path]:
    return lambda file: _without_suffix(file.relative_to(folder))
