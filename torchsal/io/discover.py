"""Finding the images in a folder tree."""

import heapq
import os
from collections.abc import Callable, Container, Iterator
from pathlib import Path

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif"}
)


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by an archiver or a file server.

    Example:
        >>> is_litter("._a.jpg"), is_litter("a.jpg")
        (True, False)
    """
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_images(
    root: str | os.PathLike[str],
    *,
    suffixes: Container[str] = IMAGE_SUFFIXES,
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[Path]:
    """Yield `root / ...` for each image below `root`, in no set order, passing over litter.

    Links are followed, except those that lead to a folder above them. Each folder is searched once,
    under its own name rather than a link's.

    Args:
        root: A folder.
        suffixes: Those of the files to find, in lower case.
        on_error: Takes the error of each folder that cannot be listed. Without it they are raised.

    Raises:
        OSError: A folder cannot be listed, and there is no `on_error`.

    Example:
        >>> sorted(path.name for path in find_images("photos"))
        ['a.jpg', 'b.jpg']
    """
    searched: set[Path] = set()
    # A heap, so that the order is fixed. Each link comes with the targets that led to it.
    links: list[tuple[Path, tuple[Path, ...]]] = [(Path(root), (Path(root).resolve(),))]

    def walk(folder: Path, real: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        if real in searched:
            return
        searched.add(real)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if is_litter(entry.name):
                        continue
                    path = folder / entry.name
                    if not _is_folder(entry):
                        if path.suffix.lower() in suffixes:
                            yield path
                    elif (target := path.resolve()) == real / entry.name:
                        yield from walk(path, target, above)
                    elif not any(ancestor.is_relative_to(target) for ancestor in above):
                        heapq.heappush(links, (path, (*above, target)))
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)

    while links:
        folder, above = heapq.heappop(links)
        yield from walk(folder, above[-1], above)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself, or to somewhere out of reach.
        return False
