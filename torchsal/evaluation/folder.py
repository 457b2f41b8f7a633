"""An output folder in which only torchsal's own, unedited files are ever replaced."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

# The digest of every file that was written here, one a line.
_LEDGER = ".torchsal-written"


def require_free(folder: Path, names: Iterable[str]) -> None:
    """Create the folder, and raise unless files of these names may be written in it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{folder} is not writable")
    ledger = folder / _LEDGER
    ours = ledger.read_text(errors="replace").split() if ledger.exists() else []
    for path in (folder / name for name in names):
        if os.path.lexists(path) and not (path.is_file() and _digest(path.read_bytes()) in ours):
            raise FileExistsError(
                f"{path} was not written by torchsal, or was edited: move it or use another folder"
            )


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file whole or not at all."""
    require_free(folder, files)
    with (folder / _LEDGER).open("a") as ledger:
        ledger.writelines(f"{_digest(content)}\n" for content in files.values())
    with tempfile.TemporaryDirectory(prefix=".torchsal-", dir=folder) as staging:
        for name, content in files.items():
            Path(staging, name).write_bytes(content)
        for name in files:
            Path(staging, name).replace(folder / name)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
