"""Salient-object sets. An item is an image and its bool `(1, H, W)` mask."""

import os
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, get_args

import torch
from torch import Tensor

from torchsal.datasets import matlab
from torchsal.datasets.base import (
    find_folder,
    listing,
    photographs,
    subfolders,
)
from torchsal.datasets.masks import MaskReader
from torchsal.datasets.pairing import ObjectDataset, is_jpeg, one_each, parallel_trees, stem_of
from torchsal.detectors import settings
from torchsal.io import find_images
from torchsal.io.decode import read_size
from torchsal.metrics.labels import Reading
from torchsal.ops.resample import resize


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
            images = one_each(namesakes, stem_of, "share one mask", is_jpeg)
            if images:
                break
        if others := sorted(f.name for f in files if is_jpeg(f) and f.stem not in stems):
            warnings.warn(f"left out, as ASD has no mask for them: {listing(others)}", stacklevel=3)
        # Such as MSRA-B's own masks, which lie beside its images.
        homes = {image.parent for image in images.values()}
        self.truth_files += [f for f in namesakes if f.parent in homes and f != images[f.stem]]
        return self._pair(images.values(), masks, stem_of, stem_of)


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
        if not is_named and not parallel_trees(home) and any(map(parallel_trees, subfolders(home))):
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
                return self._pair(photographs(images), find_images(masks), stem_of, stem_of)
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
        if not boundaries or parallel_trees(home):
            return super()._scan()
        stems = {file.stem[2:] for file in boundaries}
        files = photographs(self._folder("BSDS300", home) / "images")
        images = [file for file in files if file.stem in stems]
        return self._pair(images, boundaries, stem_of, lambda file: file.stem[2:])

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


def _differ_in_size(image: Path, mask: Path) -> bool:
    with suppress(OSError):  # It is reported when its turn comes to be scored.
        return read_size(image) != read_size(mask)
    return False
