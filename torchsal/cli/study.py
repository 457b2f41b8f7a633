"""What `torchsal eval` compares: its sets and its rows, each under a name of its own."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from torchsal.cli.options import parse_methods

if TYPE_CHECKING:
    from torchsal.datasets import SaliencyDataset
    from torchsal.evaluation import SavedMaps

_SET = "{set}"


class Source(NamedTuple):
    """A set as it was asked for."""

    kind: str
    root: Path

    @property
    def folder_name(self) -> str:
        return Path(os.path.normpath(self.root.absolute())).name


def parse_sets(words: Sequence[str]) -> dict[str, Source]:
    """Each `[NAME=]DATASET ROOT` by its name. A kind that comes twice is named after its roots."""
    if len(words) % 2:
        raise click.UsageError(f"each DATASET needs a ROOT, got {' '.join(words)}")
    given = [word.rpartition("=")[0] for word in words[::2]]
    kinds = [word.rpartition("=")[2].lower() for word in words[::2]]
    sources = list(map(Source, kinds, map(Path, words[1::2])))
    unnamed = Counter(kind for name, kind in zip(given, kinds, strict=True) if not name)
    wanted = [
        name or (source.kind if unnamed[source.kind] == 1 else source.folder_name)
        for name, source in zip(given, sources, strict=True)
    ]
    uses, numbers = Counter(map(str.casefold, wanted)), Counter[str]()
    sets: dict[str, Source] = {}
    for is_given, name, source in zip(given, wanted, sources, strict=True):
        numbers[source.kind] += 1
        is_free = is_given or unnamed[source.kind] == 1 or (name and uses[name.casefold()] == 1)
        _add(sets, name if is_free else f"{source.kind}-{numbers[source.kind]}", source, "sets")
    return sets


def parse_rows(lists: Sequence[str]) -> dict[str, str]:
    """The methods in each `-m A,LABEL=B`, by label."""
    rows: dict[str, str] = {}
    for word in dict.fromkeys(parse_methods(lists)):
        label, equals, method = map(str.strip, word.rpartition("="))
        if not method or (equals and not label):
            raise click.UsageError(f"-m takes METHOD or LABEL=METHOD, got {word!r}")
        _add(rows, label or method, method, "methods")
    return rows


def saved_rows(
    option: str,
    sources: Mapping[str, Source],
    sets: Mapping[str, SaliencyDataset],
    postprocess: Any,
    taken: Collection[str],
) -> dict[str, dict[str, SavedMaps]]:
    """The methods of one `--maps [LABEL=]DIR`: by label, and then by the sets that they cover."""
    from torchsal.evaluation import find_saved_maps

    given, folder = _labelled_folder(option, sets)
    found: dict[str, dict[str, SavedMaps]] = {}  # by the suffix of their files
    for name, dataset in sets.items():
        for place in _places(folder, name, sources):
            with suppress(FileNotFoundError):
                for maps in find_saved_maps(place, dataset, postprocess).values():
                    found.setdefault(maps.suffix, {})[name] = maps
                break
    if not found:
        name, dataset = next(iter(sets.items()))
        example = Path(str(folder).replace(_SET, name), dataset.names[0]).with_suffix(".png")
        raise FileNotFoundError(
            f"{folder} holds no maps of these images, such as {example}; "
            "the dataset's own files do not count"
        )
    plain = next(part for part in reversed(folder.resolve().parts) if part != _SET)
    rows: dict[str, dict[str, SavedMaps]] = {}
    for suffix, by_set in found.items():
        _refuse_shared_files(by_set, sets, folder)
        label = suffix[1:] or plain
        if given:
            label = given if len(found) == 1 else f"{given} {label}"
            if label in taken:
                raise click.UsageError(f"two methods are called {label!r}")
        rows[f"{label} ({folder})" if label in taken else label] = by_set
    return rows


def _add(named: dict[str, Any], name: str, value: Any, what: str) -> None:
    if name in named:
        raise click.UsageError(f"two {what} are called {name!r}: give each its own NAME=")
    named[name] = value


def _labelled_folder(option: str, sets: Collection[str]) -> tuple[str, Path]:
    """A folder's own name may hold "=", and so may a label."""
    cuts = [-1, *(match.start() for match in re.finditer("=", option))]
    for label, folder in ((option[: max(cut, 0)], option[cut + 1 :]) for cut in cuts):
        if folder and any(Path(folder.replace(_SET, name)).is_dir() for name in sets):
            return label, Path(folder)
    raise click.UsageError(f"--maps {option}: there is no such folder")


def _places(folder: Path, name: str, sources: Mapping[str, Source]) -> Iterator[Path]:
    """Where a set's maps may be: in a subfolder called after it, or in the folder itself."""
    if _SET in str(folder):
        yield Path(str(folder).replace(_SET, name))
        return
    if len(sources) == 1:
        yield folder
    subfolders = {_bare(child.name): child for child in sorted(folder.iterdir()) if child.is_dir()}
    aliases = {
        other: [_bare(word) for word in (other, source.folder_name, source.kind)]
        for other, source in sources.items()
    }
    own = aliases.pop(name)
    shared = {alias for some in aliases.values() for alias in some} - {own[0]}
    yield from (subfolders[alias] for alias in own if alias in subfolders and alias not in shared)
    if len(sources) > 1:
        yield folder


def _bare(name: str) -> str:
    """So that PASCAL_S is pascal-s."""
    return re.sub(r"[\W_]", "", name).casefold() or name


def _refuse_shared_files(
    by_set: Mapping[str, SavedMaps], sets: Mapping[str, SaliencyDataset], folder: Path
) -> None:
    """Many sets number their images, so a name alone cannot tell whose map a file is."""
    owners: dict[Path, tuple[str, Path]] = {}
    for name, maps in by_set.items() if len(by_set) > 1 else ():
        for image, file in zip(sets[name].images, maps.of(sets[name]).files, strict=True):
            other, first = owners.setdefault(file, (name, image)) if file else (name, image)
            if other != name and first != image:
                raise click.UsageError(
                    f"{file} could be a map for {other} or for {name}: "
                    f"keep each set's maps in a subfolder of its name, such as {folder / name}"
                )
