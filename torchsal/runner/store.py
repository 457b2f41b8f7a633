"""The output folder: which files in it are current, and how a new one enters it safely."""

import hashlib
import os
import stat
from pathlib import Path

from PIL import Image

from torchsal.io.marks import Mark, is_whole, read_mark, was_edited, write_marked
from torchsal.io.naming import possible_names
from torchsal.runner.inputs import Task


class Store:
    """The outputs in `folder` of the images in `root`, as made by `recipe`.

    Each output's mark holds the recipe (a line of text) and its image's place, size and time of
    change. It is current while all of these hold.
    """

    def __init__(self, root: Path, folder: Path, recipe: str) -> None:
        self.root = root.resolve()
        self.folder = folder
        self._recipe = recipe

    def claim(self, task: Task) -> Mark | None:
        """Clear the way for a task's output and return its mark, or None if it is current.

        Raises:
            OSError: The image is missing, or the output's name is taken by somebody else's file.
        """
        image, output = self.root / task.image, self.folder / task.output
        mark: Mark = {"recipe": self._recipe, "image": _digest(str(image))}
        _temporary(output).unlink(missing_ok=True)
        self._remove_renamed(task, mark)
        found = read_mark(output)
        try:
            status = image.stat()
        except OSError:
            # The image may be out of reach only for now, so what this recipe made of it stays.
            if found and found.get("image") == mark["image"] and not mark.items() <= found.items():
                _remove(output, found)
            raise
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        mark["stamp"] = [status.st_size, status.st_mtime_ns]
        if found and mark.items() <= found.items() and is_whole(output):
            return None
        if found and not output.samefile(image):
            _remove(output, found)
        _require_free(output)
        return mark

    def save(self, task: Task, picture: Image.Image, mark: Mark) -> None:
        """Write a claimed task's output."""
        _publish(picture, self.folder / task.output, mark)

    def _remove_renamed(self, task: Task, mark: Mark) -> None:
        """An output changes its name when an image of the same stem comes or goes."""
        for name in possible_names(task.image):
            found = None if name == task.output else read_mark(self.folder / name)
            if found and found.get("image") == mark["image"]:
                _remove(self.folder / name, found)


def replace_output(picture: Image.Image, output: Path) -> None:
    """Write a picture that is never kept as current, over an earlier one of torchsal's."""
    if found := read_mark(output):
        _remove(output, found)
    _publish(picture, output, {})


def _publish(picture: Image.Image, output: Path, mark: Mark) -> None:
    """Write under a hidden name and rename, so that no partial output is ever seen."""
    temporary = _temporary(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        write_marked(picture, temporary, mark)
        _require_free(output)
        temporary.rename(output)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def _remove(output: Path, mark: Mark) -> None:
    if not was_edited(output, mark):
        output.unlink(missing_ok=True)


def _require_free(output: Path) -> None:
    if os.path.lexists(output):
        raise FileExistsError(f"{output} is in the way, and is not torchsal's to replace")


def _temporary(output: Path) -> Path:
    """The same in every run, so that a restart finds what a killed run left."""
    return output.with_name(f".torchsal-{_digest(output.name)}.tmp")


def _digest(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=8).hexdigest()
