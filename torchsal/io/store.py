"""The one way in which files reach the disk, or leave it.

A file appears whole or not at all, and an old one goes only as its replacement arrives. Only
torchsal's own, unedited files are ever replaced. Any number of processes may share a folder.
"""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from torchsal.io.writers import LEDGER, LEDGERED, PICTURES, Content, Encoded, Mark, Writer

_TEMPORARY = re.compile(r"\.torchsal-[0-9a-f]{16}\.tmp")

#: Raises unless the file with this mark may be replaced.
Guard = Callable[[Mark], None]


def read_mark(path: Path, writer: Writer[Any]) -> Mark | None:
    """The mark of a file that `writer` made; None for anything else, or nothing."""
    try:
        return writer.read_mark(path) if path.is_file() else None
    except OSError:
        return None


def is_output(path: str | os.PathLike[str]) -> bool:
    """Whether this is a picture that torchsal wrote. A missing or unreadable file is not.

    Example:
        >>> is_output("photos/a.jpg")
        False
    """
    writer = PICTURES.get(Path(path).suffix.lower())
    return writer is not None and read_mark(Path(path), writer) is not None


def require_free(path: Path, writer: Writer[Any], guard: Guard | None = None) -> None:
    """Raise a `FileExistsError` unless `path` is unused, or torchsal's to replace."""
    if not os.path.lexists(path):
        return
    mark = read_mark(path, writer)
    if mark is None or writer.was_edited(path, mark):
        raise FileExistsError(
            f"{path} was not written by torchsal, or was edited, and is in the way: "
            "move it or use another folder"
        )
    if guard:
        guard(mark)


def save(
    path: Path,
    content: Content,
    writer: Writer[Content],
    mark: Mark | None = None,
    guard: Guard | None = None,
) -> bool:
    """Store a file, and say whether it replaced one. Raises as `require_free`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    encoded = writer.encode(content, mark or {})
    with _staged(path, encoded, writer, guard) as place:
        return place()


def scratch(folder: Path) -> IO[bytes]:
    """A nameless file in the folder, for content too long to hold. A kill leaves no trace."""
    require_folder(folder, [])
    # A buffer would raise Ctrl-C inside a C library's callback, where it is lost with the bytes.
    return tempfile.TemporaryFile(buffering=0, dir=folder)


def remove(path: Path, writer: Writer[Any]) -> None:
    """Remove a file if it is torchsal's own and unedited, and its folder allows that."""
    with contextlib.suppress(OSError):
        if os.path.lexists(path):
            require_free(path, writer)
            path.unlink()


def remove_if_empty(folder: Path) -> None:
    """Remove a folder in which nothing is left but the list of what `save_files` wrote."""
    with contextlib.suppress(OSError):
        if [path.name for path in folder.iterdir()] == [LEDGER]:
            (folder / LEDGER).unlink()
        folder.rmdir()


def sweep(folder: Path) -> None:
    """Clear away what killed runs left. A live run that loses a file here writes it again."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _TEMPORARY.fullmatch(entry.name):
                Path(entry).unlink(missing_ok=True)


def require_folder(folder: Path, names: Iterable[str]) -> None:
    """Create the folder, and raise unless `save_files` could write these names in it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{folder} is not writable")
    for name in names:
        require_free(folder / name, LEDGERED)


def save_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Store files that belong together, or none of them if a name is taken or the disk is full."""
    require_folder(folder, files)
    sweep(folder)
    with contextlib.ExitStack() as stack:
        staged = (_staged(folder / name, content, LEDGERED) for name, content in files.items())
        for place in list(map(stack.enter_context, staged)):
            place()


@contextlib.contextmanager
def _staged(
    path: Path, encoded: Encoded, writer: Writer[Any], guard: Guard | None = None
) -> Iterator[Callable[[], bool]]:
    """Write under a hidden name. The result gives the file its own, and says if that was in use."""
    temporary = path.with_name(f".torchsal-{secrets.token_hex(8)}.tmp")

    def place() -> bool:
        while not _claim(path, temporary):
            require_free(path, writer, guard)
            existed = os.path.lexists(path)
            try:
                temporary.replace(path)
                return existed
            except FileNotFoundError:  # Another process took it for a leftover.
                _write(temporary, encoded)
        return False

    try:
        writer.announce(path, encoded)
        _write(temporary, encoded)
        yield place
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _write(path: Path, encoded: Encoded) -> None:
    if isinstance(encoded, bytes):
        path.write_bytes(encoded)
        return
    encoded.seek(0)
    with path.open("wb") as file:
        shutil.copyfileobj(encoded, file)


def _claim(path: Path, temporary: Path) -> bool:
    """Give the file its name in one step, if nobody has that name and the disk has hard links."""
    try:
        path.hardlink_to(temporary)
    except OSError:
        return False
    return True
