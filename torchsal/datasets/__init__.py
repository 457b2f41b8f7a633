"""The standard evaluation sets, read as their publishers distribute them. Nothing is downloaded."""

import os
from typing import Any

from torchsal.datasets.base import SaliencyDataset
from torchsal.datasets.fixations import MIT1003, OSIE, FixationDataset, Toronto
from torchsal.datasets.gaze import Gaze, gaze_from_points
from torchsal.datasets.maps import read_map
from torchsal.datasets.masks import read_mask
from torchsal.datasets.objects import (
    ASD,
    DUTOMRON,
    DUTS,
    ECSSD,
    HKUIS,
    MSRA10K,
    MSRAB,
    PASCALS,
    SOD,
    Folder,
)
from torchsal.datasets.pairing import ObjectDataset
from torchsal.datasets.study import Fixations

__all__ = [
    "ASD",
    "DATASETS",
    "DUTOMRON",
    "DUTS",
    "ECSSD",
    "HKUIS",
    "MIT1003",
    "MSRA10K",
    "MSRAB",
    "OSIE",
    "PASCALS",
    "SOD",
    "FixationDataset",
    "Fixations",
    "Folder",
    "Gaze",
    "ObjectDataset",
    "SaliencyDataset",
    "Toronto",
    "create",
    "gaze_from_points",
    "read_map",
    "read_mask",
]

DATASETS: dict[str, type[SaliencyDataset]] = {
    "toronto": Toronto,
    "mit1003": MIT1003,
    "osie": OSIE,
    "asd": ASD,
    "msra-b": MSRAB,
    "msra10k": MSRA10K,
    "ecssd": ECSSD,
    "duts": DUTS,
    "dut-omron": DUTOMRON,
    "pascal-s": PASCALS,
    "hku-is": HKUIS,
    "sod": SOD,
    "folder": Folder,
    "fixations": Fixations,
}


def create(name: str, root: str | os.PathLike[str], **options: Any) -> SaliencyDataset:
    """The dataset that `torchsal eval` knows as `name`, read from `root`.

    Args:
        options: The class's keywords, such as `transform`.

    Raises:
        FileNotFoundError: `root` has no such layout.
        ValueError: The name is unknown.

    Example:
        >>> len(create("ecssd", "data/ecssd"))
        3
    """
    if name.lower() not in DATASETS:
        raise ValueError(f"unknown dataset {name!r}; choose from {', '.join(DATASETS)}")
    return DATASETS[name.lower()](root, **options)
