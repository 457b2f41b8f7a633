"""Finding the images in a folder tree."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

# HEIC cannot be decoded, and is listed so that a phone's photographs are refused, not overlooked.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif"}
)


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by an archiver or a file server."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_images(
    root: str | os.PathLike[str], *, on_error: Callable[[OSError], None] | None = None
) -> Iterator[Path]:
    """Yield `root / ...` for each image below `root`, in no set order, passing over litter.

    Links are followed, except those that lead to a folder above them.

    Args:
        root: A folder.
        on_error: Takes the error of each folder that cannot be listed. Without it they are raised.
    """

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):
            return
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if is_litter(entry.name):
                        continue
                    path = folder / entry.name
                    if _is_folder(entry):
                        yield from walk(path, (*above, real))
                    elif path.suffix.lower() in IMAGE_SUFFIXES:
                        yield path
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)

    return walk(Path(root), ())


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself, or to somewhere out of reach.
        return False
