"""One COCO file for a whole job.

Each image's annotations are an output of their own, in a hidden folder. So they are resumed and
shared among ranks as any other outputs are, and the COCO file only gathers them.
"""

import contextlib
import json
import os
from collections.abc import Collection, Set
from pathlib import Path
from typing import Any

from torchsal import __version__
from torchsal.io import store
from torchsal.io.writers import JSON, Mark
from torchsal.runner.inputs import Inputs
from torchsal.runner.outputs import digest_of_name

_CATEGORY = {"id": 1, "name": "object", "supercategory": "object"}


class CocoFile:
    """The annotations at `path` of these inputs.

    Args:
        overwrite: Also replace a file that describes other pictures.
    """

    def __init__(self, path: Path, inputs: Inputs, overwrite: bool) -> None:
        self._path, self._inputs, self._overwrite = path, inputs, overwrite
        self._origin = digest_of_name(inputs.root.resolve())
        self.parts = path.with_name(f".{path.name}.parts")

    def require_free(self) -> None:
        """Raise a `FileExistsError` now, if `save` is sure to."""
        store.require_free(self._path, JSON, self._guard)

    def save(self, recipe: dict[str, Any], failed: Collection[str]) -> None:
        """Gather the parts of all images but those named. If none is left, an old file stays."""
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for task in self._inputs:
            if str(task.image) in failed:
                continue
            part = json.loads((self.parts / task.output).read_bytes())
            mark, found, number = part.pop("torchsal"), part.pop("annotations"), len(images) + 1
            if mark["recipe"] != recipe:
                raise FileExistsError(f"a run with other settings is writing {self._path} too")
            name = task.image.as_posix()
            images.append({"id": number, "file_name": name, **part, "digest": mark["content"]})
            for annotation in found:
                ids = {"id": len(annotations) + 1, "image_id": number, "category_id": 1}
                annotations.append(ids | {"iscrowd": 0} | annotation)
        if not images:
            return
        content = {
            "info": {"description": f"Salient objects, found by torchsal {__version__}"},
            "licenses": [],
            "categories": [_CATEGORY],
            "images": images,
            "annotations": annotations,
        }
        mark, digests = {"recipe": recipe, "image": self._origin}, {x["digest"] for x in images}
        with contextlib.suppress(OSError):  # There is none yet.
            if self._path.read_bytes() == JSON.encode(content, mark):
                return
        store.sweep(self._path.parent)
        store.save(self._path, content, JSON, mark, lambda old: self._guard(old, digests))

    def _guard(self, old: Mark, digests: Set[str] | None = None) -> None:
        """An old file may go if this run covers each of its pictures, less those since deleted."""
        if self._overwrite or not JSON.is_whole(self._path, old):
            return

        def is_covered(image: dict[str, Any]) -> bool:
            name = Path(image["file_name"])
            if old["image"] == self._origin:
                return name in self._inputs or not os.path.lexists(self._inputs.root / name)
            return name in self._inputs and (not digests or image["digest"] in digests)

        images = json.loads(self._path.read_bytes()).get("images")  # One image's JSON has none.
        if not images or not all(map(is_covered, images)):
            raise FileExistsError(
                f"{self._path} describes pictures that this run leaves out: "
                "use another folder, or --overwrite to replace it"
            )
