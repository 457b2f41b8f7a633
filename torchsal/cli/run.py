"""`torchsal run`."""

from __future__ import annotations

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
from torchsal.cli.product import (
    DEFAULT_QUALITY,
    FORMATS,
    Product,
    parse_aspect,
    parse_out,
    parse_size,
)
from torchsal.cli.startup import import_torch

if TYPE_CHECKING:
    from torchsal.runner.report import Report

DEFAULT_METHOD = "object"
_FAILURES_SHOWN = 20


@click.command("run")
@click.argument("source", metavar="IN", type=click.Path(exists=True, path_type=Path))
@click.argument("out", metavar="OUT", type=click.Path())
@single(
    "-m",
    "--method",
    help=f"See `torchsal list`; or package.module:Name.  [default: {DEFAULT_METHOD}; and crops are "
    "composed around the subject]",
)
@single(
    "--write",
    "kind",
    type=click.Choice(list(FORMATS)),
    help="What to make of each image.  [default: map]",
)
@single(
    "--format",
    type=click.Choice(["png", "jpeg", "jpg", "webp", "npy"], case_sensitive=False),
    help="npy holds a map as float32.  [default: png]",
)
@single(
    "--quality",
    type=click.IntRange(1, 100),
    help=f"For jpeg and webp.  [default: {DEFAULT_QUALITY}]",
)
@single(
    "--segment",
    type=click.Choice(["otsu", "twice-mean", "mean-shift"]),
    help="How --write mask divides a map.  [default: otsu]",
)
@click.option(
    "--aspect",
    "aspects",
    multiple=True,
    type=parse_aspect,
    metavar="W:H",
    help="For --write crop; or several, for --write json.  [default: 1:1]",
)
@single("--size", type=parse_size, metavar="WxH", help="For --write crop: exactly this size.")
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
    out: str,
    method: str | None,
    kind: str | None,
    format: str | None,
    quality: int | None,
    segment: str | None,
    aspects: tuple[tuple[str, float], ...],
    size: tuple[int, int] | None,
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
    """Write a map, a crop, a cut-out or the boxes of each image.

    IN is an image or a folder tree, and IN/a/x.jpg becomes OUT/a/x.png. For one image, OUT may be
    a file's name. A second run keeps what is up to date and makes the rest. Under torchrun, the
    processes share the files.
    """
    folder, name = parse_out(source, out, kind)
    product = Product.of(
        kind, format, name, quality=quality, segment=segment, aspects=dict(aspects), size=size
    )
    if size and output_size:
        raise click.UsageError("--size sets the size: leave out --output-size")
    if listing and not source.is_dir():
        raise click.UsageError("with --files, IN is the folder that holds the listed images")
    # Whoever adjusts a map wants the crops to follow it.
    composes = not (method or assignments or blur or center_prior)
    method = DEFAULT_METHOD if method is None else method
    settings = parse_settings([method], assignments)[method]
    if not settings.get("normalize", True):
        if product.format != "npy":
            raise click.UsageError(
                "the scores of normalize=False need --format npy: no 8-bit picture can hold them"
            )
        if blur or center_prior:
            raise click.UsageError("--blur and --center-prior would undo normalize=False")

    import_torch()
    from torchsal import distributed
    from torchsal.runner.job import Job, run_job
    from torchsal.segment.composition import Composition

    stages = build_detector(method, settings, blur, center_prior)
    detector = Composition() if composes and kind == "crop" else stages
    means = choose_device(device), output_size, batch_size, workers, overwrite
    job = Job(detector, product.renderer(stages[0], composes), *means, product.writer())
    with distributed.process_group():
        report = run_job(job, source, folder, listing, product.name)
        # torchrun ends every rank when one fails, so only the one that reports may fail.
        if distributed.rank() == 0:
            conclude(report, folder, product.name)


def conclude(report: Report, folder: Path, name: str | None = None) -> None:
    """Say what happened, and exit unless every image has its output."""
    from torchsal.runner.report import INTERRUPTED

    for failure in report.failures[:_FAILURES_SHOWN]:
        click.echo(f"failed: {failure.line(': ')}", err=True)
    if report.log:
        click.echo(f"All failures are listed in {click.format_filename(report.log)}", err=True)
    if report.replaced:
        click.echo(f"Earlier outputs: {report.replaced} replaced", err=True)
    place = folder / name if name else f"{folder}{os.sep}"
    click.echo(
        f"{click.format_filename(place)}: {report.written} written, "
        f"{report.kept} up to date, {len(report.failures)} failed"
    )
    if report.stopped:
        click.echo(f"Stopped: {report.stopped}", err=True)
    if report.stopped or report.failures:
        sys.exit(130 if report.stopped == INTERRUPTED else 1)
