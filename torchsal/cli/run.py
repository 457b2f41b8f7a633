"""`torchsal run`."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from torchsal.cli.options import (
    build_detector,
    choose_device,
    detector_options,
    parse_settings,
    single,
)
from torchsal.cli.startup import import_torch

if TYPE_CHECKING:
    from torchsal.runner.report import Report

DEFAULT_METHOD = "object"
_FAILURES_SHOWN = 20


def _aspect(text: str) -> float:
    width, _, height = text.partition(":")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if 0 < (aspect := float(width) / float(height or 1)) < math.inf:
            return aspect
    raise ValueError(f"expected a ratio such as 16:9 or 1.5, got {text!r}")


@click.command("run")
@click.argument("source", metavar="IN", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", metavar="OUT", type=click.Path(file_okay=False, path_type=Path))
@single(
    "-m",
    "--method",
    default=DEFAULT_METHOD,
    show_default=True,
    help="See `torchsal list`; or package.module:Name.",
)
@single(
    "--write",
    "kind",
    type=click.Choice(["map", "overlay", "mask", "cutout", "crop"]),
    default="map",
    show_default=True,
    help="What to make of each image.",
)
@single(
    "--segment",
    type=click.Choice(["otsu", "twice-mean", "mean-shift"]),
    help="How --write mask divides a map.  [default: otsu]",
)
@single("--aspect", type=_aspect, metavar="W:H", help="For --write crop.  [default: 1:1]")
@single(
    "--output-size",
    type=click.IntRange(min=1),
    metavar="PIXELS",
    help="Shrink larger images to this longer side as they are read.",
)
@single(
    "--files",
    "listing",
    type=click.File("rb"),
    metavar="LIST",
    help="Take the images named here, one a line, relative to IN. '-' is standard input.",
)
@click.option(
    "--overwrite", is_flag=True, help="Also replace torchsal's outputs of other pictures."
)
@detector_options
def run_command(
    source: Path,
    folder: Path,
    method: str,
    kind: str,
    segment: str | None,
    aspect: float | None,
    output_size: int | None,
    listing: BinaryIO | None,
    overwrite: bool,
    assignments: tuple[str, ...],
    blur: float,
    center_prior: bool,
    device: str | None,
    batch_size: int | None,
    workers: int | None,
) -> None:
    """Write a saliency map for each image.

    IN is an image or a folder tree, and IN/a/x.jpg becomes OUT/a/x.png. A second run keeps what is
    up to date and makes the rest. Under torchrun, the processes share the files.
    """
    if segment and kind != "mask":
        raise click.UsageError("--segment needs --write mask")
    if aspect and kind != "crop":
        raise click.UsageError("--aspect needs --write crop")
    if listing and not source.is_dir():
        raise click.UsageError("with --files, IN is the folder that holds the listed images")
    settings = parse_settings([method], assignments)[method]
    if not settings.get("normalize", True):
        raise click.UsageError("an 8-bit picture cannot hold the scores of normalize=False")

    import_torch()
    from torchsal import distributed
    from torchsal.runner import render
    from torchsal.runner.job import Job, run_job

    renderers: dict[str, render.Renderer] = {
        "map": render.GreyMap(),
        "overlay": render.Overlay(),
        "mask": render.Mask(segment or "otsu"),
        "cutout": render.Cutout(),
        "crop": render.Crop(aspect or 1.0),
    }
    detector = build_detector(method, settings, blur, center_prior)
    means = output_size, batch_size, workers, overwrite
    job = Job(detector, renderers[kind], choose_device(device), *means)
    with distributed.process_group():
        report = run_job(job, source, folder, listing)
        # torchrun ends every rank when one fails, so only the one that reports may fail.
        if distributed.rank() == 0:
            conclude(report, folder)


def conclude(report: Report, folder: Path) -> None:
    """Say what happened, and exit unless every image has its output."""
    from torchsal.runner.report import INTERRUPTED

    for failure in report.failures[:_FAILURES_SHOWN]:
        click.echo(f"failed: {failure.line(': ')}", err=True)
    if report.log:
        click.echo(f"All failures are listed in {click.format_filename(report.log)}", err=True)
    if report.replaced:
        click.echo(f"Earlier outputs: {report.replaced} replaced", err=True)
    click.echo(
        f"{click.format_filename(folder)}{os.sep}: {report.written} written, "
        f"{report.kept} up to date, {len(report.failures)} failed"
    )
    if report.stopped:
        click.echo(f"Stopped: {report.stopped}", err=True)
    if report.stopped or report.failures:
        sys.exit(130 if report.stopped == INTERRUPTED else 1)
