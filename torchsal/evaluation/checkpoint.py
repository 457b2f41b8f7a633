"""Statistics kept on disk as they are computed, so that an interrupted evaluation can resume."""

import io
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from torchsal import distributed
from torchsal.io import store
from torchsal.io.writers import Mark, Sealed
from torchsal.metrics.scores import Statistics, concatenate

_FOLDER = ".torchsal-checkpoint"


class Key(NamedTuple):
    """Digests of how some images are scored, and of each with all that belongs to it."""

    recipe: str
    inputs: list[str]


class Checkpoint:
    """Keeps an evaluation's progress in a hidden folder, until its `with` block ends without error.

    A result is used again only for the same method, noise and versions, and for the same pixels of
    the image, its ground truth and its saved map. One image is also scored anew for each method,
    which exposes a change in code or weights that its settings do not show.

    Args:
        folder: Where the hidden folder lies, such as that of the report. All ranks of a sharded
            evaluation give the same.

    Raises:
        OSError: In an evaluation: the folder cannot be written.

    Example:
        >>> dataset = torchsal.datasets.ECSSD("data/ecssd")
        >>> with Checkpoint("results") as checkpoint:
        ...     result = torchsal.evaluate(["center"], dataset, checkpoint=checkpoint)
        ...     torchsal.evaluation.save_report(result, "results")
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder, _FOLDER)
        self._run = secrets.token_hex(8)
        # By recipe, then by the run that wrote them, then by input.
        self._rows: dict[str, dict[str, dict[str, tuple[Statistics, int]]]] = {}
        self._trusted: dict[tuple[str, str], bool] = {}
        for path in sorted(self._folder.glob(f"*{_PART.suffix}")):
            with suppress(OSError):  # Such as one that a finishing run has just removed.
                if part := _PART.load(path):
                    self._index(**part)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and distributed.rank() == 0:
            for path in self._folder.glob(f"*{_PART.suffix}"):
                store.remove(path, _PART)
            store.sweep(self._folder)
            with suppress(OSError):
                self._folder.rmdir()

    def has(self, key: Key) -> bool:
        """Whether earlier runs scored all these inputs in this way."""
        runs = self._rows.get(key.recipe, {}).values()
        return all(any(item in rows for rows in runs) for item in key.inputs)

    def recall(self, key: Key, anew: Callable[[int], Statistics]) -> Statistics | None:
        """The statistics of all these inputs, or `None`. `anew` computes the n-th one's."""
        if not self.has(key):
            return None
        found = []
        for number, item in enumerate(key.inputs):
            for run, rows in self._rows[key.recipe].items():
                if item not in rows:
                    continue
                statistics, row = rows[item]
                kept = {name: values[row : row + 1] for name, values in statistics.items()}
                if (key.recipe, run) not in self._trusted:
                    self._trusted[key.recipe, run] = _agree(kept, anew(number))
                if self._trusted[key.recipe, run]:
                    found.append(kept)
                    break
        return concatenate(found) if len(found) == len(key.inputs) else None

    def save(self, results: Sequence[tuple[Key, Statistics]]) -> None:
        """Keep some methods' statistics of one batch."""
        part = {"run": self._run, "results": [(*key, statistics) for key, statistics in results]}
        store.save(self._folder / f"{secrets.token_hex(8)}{_PART.suffix}", part, _PART)

    def _index(self, run: str, results: Sequence[tuple[str, list[str], Statistics]]) -> None:
        for recipe, inputs, statistics in results:
            rows = self._rows.setdefault(recipe, {}).setdefault(run, {})
            rows |= {item: (statistics, row) for row, item in enumerate(inputs)}


class _Part(Sealed[dict[str, Any]]):
    """One batch's statistics, after a line with the mark."""

    suffix = ".part"

    def _encode(self, content: dict[str, Any], note: bytes) -> bytes:
        file = io.BytesIO()
        torch.save(content, file)
        return note + b"\n" + file.getvalue()

    def load(self, path: Path) -> dict[str, Any] | None:
        """The content, unless the file is damaged."""
        mark = self.read_mark(path)
        if mark is None or not self.is_whole(path, mark) or super().was_edited(path, mark):
            return None
        return torch.load(io.BytesIO(path.read_bytes().partition(b"\n")[2]), weights_only=True)

    def was_edited(self, path: Path, mark: Mark) -> bool:
        return False  # Nobody edits these, so a damaged one may be removed.


_PART = _Part()


def _agree(kept: Statistics, fresh: Statistics) -> bool:
    """Whether one image's statistics are the same, but for the rounding of another batch."""
    return kept.keys() == fresh.keys() and all(
        torch.allclose(values, fresh[name], rtol=1e-4, atol=1e-6, equal_nan=True)
        for name, values in kept.items()
        if values.ndim == 1
    )
