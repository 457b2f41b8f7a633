"""What became of a job's files."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

INTERRUPTED = "interrupted"
LOG_NAME = "torchsal-failures.log"
_LOG_HEADER = b"# torchsal: the files that failed in the latest run\n"


class Failure(NamedTuple):
    """A file that got no output, and why."""

    name: str
    reason: str

    @classmethod
    def of(cls, name: str | Path, error: Exception) -> "Failure":
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        culprit = getattr(error, "filename", None)
        if culprit and not str(culprit).endswith(str(name)):
            reason += f": {culprit}"  # Such as the output, or its folder.
        return cls(str(name), reason)

    def line(self, separator: str) -> str:
        """One line of text, whatever the name holds."""
        return separator.join(
            "".join(char if char.isprintable() else ascii(char)[1:-1] for char in field)
            for field in self
        )


@dataclasses.dataclass
class Report:
    """The outcome of a job, or of one rank's share. `stopped` says why it ended early."""

    written: int = 0
    kept: int = 0
    failures: list[Failure] = dataclasses.field(default_factory=list)
    stopped: str | None = None
    log: Path | None = None

    @classmethod
    def merge(cls, reports: Sequence["Report"]) -> "Report":
        return cls(
            written=sum(report.written for report in reports),
            kept=sum(report.kept for report in reports),
            failures=sorted({failure for report in reports for failure in report.failures}),
            stopped=next((report.stopped for report in reports if report.stopped), None),
        )


def update_log(folder: Path, failures: Sequence[Failure]) -> Path | None:
    """Replace the last run's log of failures with this one's, and return it if there is one.

    A file of the user's that has the log's name stays, and the log takes a numbered name.
    """
    path, number = folder / LOG_NAME, 1
    while (path.exists() or path.is_symlink()) and not _is_log(path):
        number += 1
        path = (folder / LOG_NAME).with_suffix(f".{number}.log")
    path.unlink(missing_ok=True)
    if not failures:
        return None
    try:
        with path.open("xb") as log:
            log.write(_LOG_HEADER)
            log.writelines((failure.line("\t") + "\n").encode() for failure in failures)
    except OSError:
        path.unlink(missing_ok=True)
        raise
    return path


def _is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_LOG_HEADER)) == _LOG_HEADER
