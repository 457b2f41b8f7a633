"""A job's output folder: which files in it are current, and which may be replaced."""

import functools
import hashlib
import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

from torchsal.io import store
from torchsal.io.naming import possible_names
from torchsal.io.writers import Mark, Writer
from torchsal.runner.inputs import Task


class Claim(NamedTuple):
    """An output that has to be made."""

    task: Task
    source: Path
    output: Path
    mark: Mark


class Outputs:
    """The outputs in `folder` of the images in `root`, as made by `recipe`, a JSON object.

    An output's mark holds the recipe, and of its image the size, the time of change and digests of
    the path and of the bytes. An image is the same one if either digest is: it was edited where it
    lies, or it moved.

    Args:
        overwrite: Also replace the outputs of other images.
        name: That of the only output, if the user chose it.
    """

    def __init__(
        self,
        root: Path,
        folder: Path,
        writer: Writer[Any],
        recipe: dict[str, Any],
        overwrite: bool = False,
        name: str | None = None,
    ) -> None:
        self._root, self.folder, self._writer = root.resolve(), folder, writer
        self._recipe, self._overwrite, self._name = recipe, overwrite, name
        # Tasks come sorted by folder, so each is swept about once.
        self._sweep = functools.lru_cache(256)(store.sweep)

    def claim(self, task: Task) -> Claim | None:
        """What a task has to write; None if its output is current. No output is touched.

        Raises:
            OSError: The image is missing, or the output's name is taken.
        """
        source, output = self._root / task.image, self.folder / (self._name or task.output)
        self._sweep(output.parent)
        status = source.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        if output.exists() and output.samefile(source):
            output = self._possible(task)[0]
        mark: Mark = {
            "recipe": self._recipe,
            "image": digest_of_name(source),
            "stamp": [status.st_size, status.st_mtime_ns],
        }
        found = store.read_mark(output, self._writer) or {}
        untouched = "content" in found and all(found.get(k) == mark[k] for k in ("image", "stamp"))
        mark["content"] = found["content"] if untouched else _digest_of_bytes(source)
        claim = Claim(task, source, output, mark)
        is_current = all(found.get(k) == mark[k] for k in ("recipe", "content"))
        if is_current and self._writer.is_whole(output, found):
            self._remove_renamed(claim)
            return None
        store.require_free(output, self._writer, functools.partial(self._guard, claim))
        return claim

    def save(self, claim: Claim, content: Any) -> bool:
        """Write a claimed output, and say whether it replaced an earlier one."""
        guard = functools.partial(self._guard, claim)
        replaced = store.save(claim.output, content, self._writer, claim.mark, guard)
        return self._remove_renamed(claim) or replaced

    def has_earlier(self, task: Task) -> bool:
        """Whether an earlier run left an output of this task's image."""
        name = digest_of_name(self._root / task.image)
        marks = (store.read_mark(path, self._writer) for path in self._possible(task))
        return any(mark and mark.get("image") == name for mark in marks)

    def _possible(self, task: Task) -> list[Path]:
        names = [self._name] if self._name else possible_names(task.image, self._writer.suffix)
        return [self.folder / name for name in names]

    def _guard(self, claim: Claim, found: Mark) -> None:
        if not self._overwrite and not _same_image(found, claim.mark):
            raise FileExistsError(
                f"{claim.output} is the output of another {self._writer.made_from}: "
                "use another folder, or --overwrite to replace it"
            )

    def _remove_renamed(self, claim: Claim) -> bool:
        """An output changes its name when an image of the same stem comes or goes."""
        for former in self._possible(claim.task):
            found = None if former == claim.output else store.read_mark(former, self._writer)
            if found and _same_image(found, claim.mark):
                store.remove(former, self._writer)
                return True
        return False


def _same_image(found: Mark, mark: Mark) -> bool:
    # Format 1 has no digest of the bytes, but a move keeps a file's size and time.
    moved = "content" if "content" in found else "stamp"
    return any(found.get(key) == mark[key] for key in ("image", moved))


def digest_of_name(path: Path) -> str:
    return hashlib.blake2b(os.fsencode(path), digest_size=8).hexdigest()


def _digest_of_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
