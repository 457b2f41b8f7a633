"""What any dataset, ours or not, tells of its images' names and files."""

import os
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from torch.utils.data import Subset


class ImageNames(NamedTuple):
    """Each item's name; and its file's absolute path, or else that name as a relative one."""

    names: list[str]
    paths: list[PurePath]


def image_names(dataset: Any) -> ImageNames | None:
    """From a dataset's `names`, its `images` as paths, or both; `None` if it has neither.

    Each must have an entry for every item. Paths are named from the folder that they share.
    """
    if isinstance(dataset, Subset):
        if not (whole := image_names(dataset.dataset)):
            return None
        indices = list(map(int, dataset.indices))
        return ImageNames([whole.names[i] for i in indices], [whole.paths[i] for i in indices])
    names, paths = (_paths(dataset, attribute) for attribute in ("names", "images"))
    paths = [Path(path).absolute() for path in paths]
    if names and not all(name.is_absolute() for name in names):
        return ImageNames([name.as_posix() for name in names], paths or names)
    if not (paths := paths or names):
        return None
    top = os.path.commonpath([path.parent for path in paths])
    return ImageNames([path.relative_to(top).as_posix() for path in paths], paths)


def _paths(dataset: Any, attribute: str) -> list[PurePath]:
    entries: Any = getattr(dataset, attribute, ())
    if not hasattr(entries, "__len__") or isinstance(entries, str | dict):
        return []
    if len(entries) != len(dataset) or not all(isinstance(e, str | PurePath) for e in entries):
        return []
    return list(map(PurePath, entries))
