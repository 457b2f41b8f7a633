"""What became of a job's files."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchsal.io import store
from torchsal.io.writers import Log

INTERRUPTED = "interrupted"
LOG_NAME = "torchsal-failures.log"
_LOG = Log("# torchsal: the files that failed in the latest run")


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
    replaced: int = 0  # of those written
    kept: int = 0
    failures: list[Failure] = dataclasses.field(default_factory=list)
    stopped: str | None = None
    log: Path | None = None

    @classmethod
    def merge(cls, reports: Sequence["Report"]) -> "Report":
        return cls(
            written=sum(report.written for report in reports),
            replaced=sum(report.replaced for report in reports),
            kept=sum(report.kept for report in reports),
            failures=sorted({failure for report in reports for failure in report.failures}),
            stopped=next((report.stopped for report in reports if report.stopped), None),
        )


def update_log(folder: Path, failures: Sequence[Failure]) -> Path | None:
    """Replace the last run's log of failures with this one's, and return it if there is one.

    A file of the user's that has the log's name stays, and the log takes a numbered name.
    """
    path, number = folder / LOG_NAME, 1
    while os.path.lexists(path) and store.read_mark(path, _LOG) is None:
        number += 1
        path = (folder / LOG_NAME).with_suffix(f".{number}.log")
    store.sweep(folder)
    if not failures:
        store.remove(path, _LOG)
        return None
    store.save(path, [failure.line("\t") for failure in failures], _LOG)
    return path
