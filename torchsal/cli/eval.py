"""`torchsal eval`."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchsal.cli.options import (
    build_detector,
    choose_device,
    detector_options,
    parse_methods,
    parse_settings,
    postprocessing,
    single,
)
from torchsal.cli.startup import import_torch

if TYPE_CHECKING:
    from torchsal.datasets import SaliencyDataset
    from torchsal.evaluation import Evaluation

DEFAULT_METHODS = "mspca,msnr"
BASELINE = "center"


@click.command("eval")
@click.argument("dataset_name", metavar="DATASET")
@click.argument("root", type=click.Path(path_type=Path))
@click.option(
    "-m",
    "--methods",
    multiple=True,
    metavar="A,B",
    help=f"See `torchsal list`; or package.module:Name.  "
    f"[default: {DEFAULT_METHODS}, unless there are --maps]",
)
@click.option(
    "--maps",
    "map_folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Score the maps saved here, named after the images. May be repeated.",
)
@single(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write scores.json, per_image.csv, curves.png and report.html here.",
)
@single(
    "--noise",
    type=click.FloatRange(0, 1),
    default=0.0,
    metavar="SIGMA",
    help="Add seeded Gaussian noise; SIGMA is a share of the dynamic range, such as 0.24.",
)
@single("--limit", type=click.IntRange(min=1), metavar="N", help="Take the first N images.")
@single(
    "--masks",
    type=click.Choice(["auto", "graded", "labels"]),
    help="For folder: levels above 128 are object, or every value but 0.  [default: auto]",
)
@click.option("--no-segment", is_flag=True, help="Leave out the mean-shift scores, the slowest.")
@detector_options
def eval_command(
    dataset_name: str,
    root: Path,
    methods: tuple[str, ...],
    map_folders: tuple[Path, ...],
    output: Path | None,
    noise: float,
    limit: int | None,
    masks: str | None,
    no_segment: bool,
    assignments: tuple[str, ...],
    blur: float,
    center_prior: bool,
    device: str | None,
    batch_size: int | None,
    workers: int | None,
) -> None:
    """Score methods on a dataset, beside a centred Gaussian.

    DATASET is toronto, mit1003, osie, asd, msra-b, msra10k, ecssd, duts, dut-omron, or folder for
    any images with masks. Under torchrun, the processes share the images.
    """
    names = parse_methods(methods if methods or map_folders else [DEFAULT_METHODS])
    if assignments and not names:
        raise click.UsageError("--set needs a method in -m")
    if masks and dataset_name.lower() != "folder":
        raise click.UsageError("--masks is for folder: a named set keeps its published rule")
    settings = parse_settings(names, assignments)

    import_torch()
    from torch.utils.data import Subset

    from torchsal import datasets, distributed, evaluation

    place = choose_device(device)
    chosen: dict[str, Any] = {
        name: build_detector(name, settings[name], blur, center_prior).to(place) for name in names
    }
    with distributed.process_group(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: click.echo(f"warning: {message}", err=True)
        warnings.simplefilter("ignore", evaluation.UnscoredWarning)
        try:
            dataset = datasets.create(dataset_name, root, **({"masks": masks} if masks else {}))
            for folder in map_folders:
                _add_saved_maps(chosen, folder, dataset, postprocessing(blur, center_prior))
            # The baseline stays plain, unless it was asked for by name.
            chosen.setdefault(BASELINE, build_detector(BASELINE, {}, 0.0, False))
            if output:
                evaluation.check_folder(output)
            result = evaluation.evaluate(
                chosen,
                Subset(dataset, range(len(dataset))[:limit]),
                noise=noise,
                segment=not no_segment,
                device=place,
                batch_size=batch_size,
                workers=workers,
                sharded=distributed.world_size() > 1,
                progress=True,
            )
            # torchrun ends every rank when one fails, so only the one that reports may fail.
            if distributed.rank() == 0:
                _conclude(result, output)
        except ValueError as error:
            raise click.ClickException(str(error)) from error


def _add_saved_maps(
    methods: dict[str, Any], folder: Path, dataset: SaliencyDataset, stages: list[Any]
) -> None:
    from torch.nn import Sequential

    from torchsal.evaluation import find_saved_maps

    found = find_saved_maps(folder, dataset, Sequential(*stages) if stages else None)
    for label, maps in found.items():
        methods[f"{label} ({folder})" if label in {*methods, BASELINE} else label] = maps


def _conclude(result: Evaluation, output: Path | None) -> None:
    """Print and save the scores, and exit unless every image has them."""
    from torchsal.evaluation import save_report

    click.echo(click.format_filename(str(result)))
    for note in result.notes():
        click.echo(f"note: {note}", err=True)
    for name, reason in result.failures.items():
        click.echo(f"failed: {name}: {reason}", err=True)
    summary = f"{len(result.names)} scored, {len(result.failures)} failed"
    if output:
        save_report(result, output)
        summary += f"; see {click.format_filename(output / 'report.html')}"
    click.echo(summary)
    if result.failures:
        sys.exit(1)
