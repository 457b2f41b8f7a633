"""`torchsal eval`."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from torchsal.cli.options import (
    build_detector,
    choose_device,
    detector_options,
    parse_settings,
    postprocessing,
    single,
)
from torchsal.cli.startup import import_torch
from torchsal.cli.study import parse_rows, parse_sets, saved_rows

if TYPE_CHECKING:
    from torchsal.evaluation import Comparison

DEFAULT_METHODS = "mspca,msnr"
BASELINE = "center"

# The options that belong to some kinds of set. Any other has its published rule.
_KINDS_OF = {"masks": ["folder"], "sigma": ["fixations"], "origin": ["fixations", "osie"]}
_NOT_RECORDED = ("output", "batch_size", "workers")  # They change no score.


@click.command("eval")
@click.argument("words", metavar="[NAME=]DATASET ROOT ...", nargs=-1, required=True)
@click.option(
    "-m",
    "--methods",
    multiple=True,
    metavar="A,LABEL=B",
    help=f"See `torchsal list`; or package.module:Name. A label names a row, also for --set.  "
    f"[default: {DEFAULT_METHODS}, unless there are --maps]",
)
@click.option(
    "--maps",
    "map_folders",
    multiple=True,
    metavar="[LABEL=]DIR",
    help="Score the maps saved here, named after the images; those of several sets in subfolders "
    "named after the sets, or where {set} stands in DIR. May be repeated.",
)
@single(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the scores, tables, figures and report.html here. An interrupted run resumes.",
)
@click.option(
    "--noise",
    multiple=True,
    type=click.FloatRange(0, 1),
    default=[0.0],
    metavar="SIGMA",
    help="Add seeded Gaussian noise; SIGMA is a share of the dynamic range, such as 0.24. "
    "May be repeated.",
)
@click.option(
    "--show",
    "images",
    multiple=True,
    metavar="NAME",
    help="Show this image in the figure of examples. May be repeated.  [default: telling ones]",
)
@single("--limit", type=click.IntRange(min=1), metavar="N", help="Take each set's first N images.")
@single(
    "--masks",
    type=click.Choice(["auto", "graded", "labels"]),
    help="For folder: levels above 128 are object, or every value but 0.  [default: auto]",
)
@single(
    "--sigma",
    type=click.FloatRange(min=0, min_open=True),
    metavar="PIXELS",
    help="For fixations: the blur that makes their density.  [default: 3% of the longer side]",
)
@single(
    "--origin",
    type=click.IntRange(0, 1),
    metavar="0|1",
    help="For fixations and osie: whether x and y count from 0, or from 1 as in MATLAB.  "
    "[default: 0; for osie, 1]",
)
@click.option("--no-segment", is_flag=True, help="Leave out the mean-shift scores, the slowest.")
@detector_options
def eval_command(
    words: tuple[str, ...],
    methods: tuple[str, ...],
    map_folders: tuple[str, ...],
    output: Path | None,
    noise: tuple[float, ...],
    images: tuple[str, ...],
    limit: int | None,
    no_segment: bool,
    assignments: tuple[str, ...],
    blur: float,
    center_prior: bool,
    device: str | None,
    batch_size: int | None,
    workers: int | None,
    **reading: Any,
) -> None:
    """Score methods on one or more datasets, beside a centred Gaussian.

    DATASET is toronto, mit1003, osie, asd, msra-b, msra10k, ecssd, duts, dut-omron, pascal-s,
    hku-is or sod; folder, for any images with masks; or fixations, for any with a fixations.csv.
    Under torchrun, the processes share the images.
    """
    sources = parse_sets(words)
    rows = parse_rows(methods if methods or map_folders else [DEFAULT_METHODS])
    if assignments and not rows:
        raise click.UsageError("--set needs a method in -m")
    if images and not output:
        raise click.UsageError("--show is for the figure that -o writes")
    settings = parse_settings(rows, assignments)
    options = _options_by_kind(reading, {source.kind for source in sources.values()})

    import_torch()
    from torch.nn import Sequential
    from torch.utils.data import Subset

    from torchsal import datasets, distributed, evaluation
    from torchsal.evaluation.report.examples import check_images

    place, levels = choose_device(device), list(dict.fromkeys(noise))
    chosen: dict[str, Any] = {
        label: build_detector(name, settings[label], blur, center_prior).to(place)
        for label, name in rows.items()
    }
    stages = Sequential(*postprocessing(blur, center_prior))
    with distributed.process_group(), _plain_messages(), contextlib.ExitStack() as resuming:
        sets = {
            name: datasets.create(kind, root, **options.get(kind, {}))
            for name, (kind, root) in sources.items()
        }
        for option in dict.fromkeys(map_folders):
            chosen |= saved_rows(option, sources, sets, stages or None, {*chosen, BASELINE})
        # The baseline stays plain, unless it was asked for by name.
        chosen.setdefault(BASELINE, build_detector(BASELINE, {}, 0.0, False))
        check_images(images, {name: dataset.names[:limit] for name, dataset in sets.items()})
        if output:
            evaluation.check_folder(output, sets=list(sets), noise=levels)
        result = evaluation.compare(
            chosen,
            {name: Subset(dataset, range(len(dataset))[:limit]) for name, dataset in sets.items()},
            noise=levels,
            segment=not no_segment,
            device=place,
            batch_size=batch_size,
            workers=workers,
            sharded=distributed.world_size() > 1,
            progress=True,
            checkpoint=resuming.enter_context(evaluation.Checkpoint(output)) if output else None,
        )
        # torchrun ends every rank when one fails, so only the one that reports may fail.
        if distributed.rank():
            return
        for part in result.values():
            part.command = _command(click.get_current_context())
        summary, failed = _show(result)
        if output:
            evaluation.save_report(result, output, images=images)
            summary += f"; see {click.format_filename(output / 'report.html')}"
    click.echo(summary)
    if failed:
        sys.exit(1)


def _options_by_kind(reading: Mapping[str, Any], kinds: set[str]) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for name, takers in _KINDS_OF.items():
        if reading[name] is None:
            continue
        if kinds.isdisjoint(takers):
            raise click.UsageError(
                f"--{name} is for {' and '.join(takers)}: any other set keeps its published rule"
            )
        for kind in takers:
            options.setdefault(kind, {})[name] = reading[name]
    return options


@contextlib.contextmanager
def _plain_messages() -> Iterator[None]:
    """Warnings and bad input, without Python's file names and lines."""
    from torchsal.evaluation import UnscoredWarning

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: click.echo(f"warning: {message}", err=True)
        warnings.simplefilter("ignore", UnscoredWarning)
        try:
            yield
        except ValueError as error:
            raise click.ClickException(str(error)) from error


def _command(context: click.Context) -> list[str]:
    """The arguments that make these scores again."""
    words = ["eval", *context.params["words"]]
    for option in context.command.params:
        name = str(option.name)
        is_given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if isinstance(option, click.Option) and is_given and name not in _NOT_RECORDED:
            value = context.params[name]
            for item in value if isinstance(value, tuple) else [value]:
                words += [option.opts[0]] if option.is_flag else [option.opts[0], str(item)]
    return words


def _show(result: Comparison) -> tuple[str, int]:
    """Print the scores, the notes and the failures. Return a summary, and how many failed."""
    first = {name: result[name, result.noise[0]] for name in result.sets}
    click.echo(click.format_filename(str(result if len(result) > 1 else first[result.sets[0]])))
    for name, part in first.items():
        prefix = f"{name}: " if len(first) > 1 else ""
        absent = [f"{label} has no maps of it" for label in result.labels if label not in part]
        for note in [*part.notes(), *absent]:
            click.echo(f"note: {prefix}{note}", err=True)
        for image, reason in part.failures.items():
            click.echo(f"failed: {prefix}{image}: {reason}", err=True)
    failed = sum(len(part.failures) for part in first.values())
    return f"{sum(len(part.names) for part in first.values())} scored, {failed} failed", failed
