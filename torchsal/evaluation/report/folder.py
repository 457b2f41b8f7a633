"""Where a report's files lie, and which of an earlier one's must go."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchsal.evaluation.report.figures import FORMATS
from torchsal.io import store
from torchsal.io.writers import LEDGERED

RECORD = "record.json"


def _figures(*stems: str) -> list[str]:
    return [f"{stem}.{format}" for stem in stems for format in FORMATS]


_EVERYWHERE = ["report.html", "table.md", "table.tex", RECORD, *_figures("curves")]
_OF_ONE = ["scores.json", "per_image.csv", "tests.csv"]
_AT_THE_TOP = _figures("f_measure", "roc", "examples")
_OF_NOISE = _figures("noise")
_ALL = _EVERYWHERE + _OF_ONE + _AT_THE_TOP + _OF_NOISE


def places(sets: Sequence[str], noise: Sequence[float]) -> dict[tuple[str, float], str]:
    """The subfolder of each set at each level of noise; none if there is only one of each."""
    if len(sets) * len(noise) <= 1:
        return {}
    found: dict[tuple[str, float], str] = {}
    taken = {name: f"the file {name}" for name in _ALL}
    for name in sets:
        # Also on Windows, and neither hidden nor above the report.
        safe = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$|^$', "_", name[:60])
        if clash := taken.get(safe.casefold()):
            raise ValueError(f"the set {name!r} would share its place with {clash}: rename it")
        taken[safe.casefold()] = f"the set {name!r}"
        for level in noise:
            exact = str(float(level)).removesuffix(".0")
            found[name, level] = f"{safe}/noise-{exact}" if len(noise) > 1 else safe
    return found


def require_free(folder: Path, subfolders: Collection[str], with_noise: bool) -> None:
    """Raise unless a report can be written. No subfolder is made, lest it stay empty."""
    further = _OF_NOISE * with_noise if subfolders else _OF_ONE
    store.require_folder(folder, _EVERYWHERE + _AT_THE_TOP + further)
    for place in subfolders:
        for parent, names in (place.partition("/")[0], []), (place, _EVERYWHERE + _OF_ONE):
            if os.path.lexists(folder / parent):
                store.require_folder(folder / parent, names)


def replace(folder: Path, subfolders: Collection[str], files: Mapping[str, bytes]) -> None:
    """Store a report, and then remove what is left of the last one."""
    earlier = _earlier_subfolders(folder)
    for place in subfolders:
        (folder / place).mkdir(parents=True, exist_ok=True)
        store.sweep(folder / place)
    store.save_files(folder, files)
    # By what they are and not by name: a link, or a disk that ignores case, gives two names.
    written = {_identity(folder / name) for name in files}
    for place in dict.fromkeys(["", *subfolders, *earlier]):
        for path in (folder / place / name for name in _ALL):
            if path.is_file() and _identity(path) not in written:
                store.remove(path, LEDGERED)
    for place in earlier:
        store.remove_if_empty(folder / place)
        if "/" in place:
            store.remove_if_empty((folder / place).parent)


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _earlier_subfolders(folder: Path) -> list[str]:
    """Those that the last report here wrote, and that no other run has taken over since."""
    records = _own_record(folder).get("folders", {})
    return [place for place, record in records.items() if _own_record(folder / place) == record]


def _own_record(folder: Path) -> dict[str, Any]:
    is_ours = store.read_mark(folder / RECORD, LEDGERED) is not None
    return json.loads((folder / RECORD).read_bytes()) if is_ours else {}
