"""`torchsal video`."""

from pathlib import Path
from typing import Literal

import click

from torchsal.cli.options import build_detector, choose_device, parse_settings, single
from torchsal.cli.product import parse_aspect
from torchsal.cli.run import DEFAULT_METHOD
from torchsal.cli.startup import import_torch


@click.command("video")
@click.argument(
    "source", metavar="IN", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.argument("out", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path))
@single(
    "-m", "--method", default=DEFAULT_METHOD, help="object, object-dino or gaze.  [default: object]"
)
@single(
    "--write",
    "kind",
    type=click.Choice(["map", "overlay", "crop"]),
    default="map",
    help="What to make of the video.  [default: map]",
)
@single("--aspect", type=parse_aspect, metavar="W:H", help="For --write crop.  [default: 1:1]")
@click.option("--overwrite", is_flag=True, help="Also replace torchsal's output of another video.")
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="A detector's setting. May be repeated.",
)
@single("--device", help="cpu, cuda, cuda:1, ...  [default: a GPU if there is one]")
def video_command(
    source: Path,
    out: Path,
    method: str,
    kind: Literal["map", "overlay", "crop"],
    aspect: tuple[str, float] | None,
    overwrite: bool,
    assignments: tuple[str, ...],
    device: str | None,
) -> None:
    """Write a video's maps, or reframe it around its subject.

    OUT is an .mp4, .mov, .mkv or .webm file. It keeps the sound and the timing of IN.
    """
    if aspect and kind != "crop":
        raise click.UsageError("--aspect needs --write crop")
    if not source.is_file():
        raise click.UsageError("IN is read more than once, so it must be a file and not a pipe")
    if out.exists() and out.samefile(source):
        raise click.UsageError("OUT is the video itself, which is never replaced")
    settings = parse_settings([method], assignments)[method]
    if not settings.get("normalize", True):
        raise click.UsageError("no video can hold the scores of normalize=False")
    try:
        import av
    except ImportError as error:
        advice = 'video files need PyAV, the extra `video`: pip install "av>=19.2"'
        raise click.ClickException(advice) from error

    import_torch()
    from torchsal import VideoSaliency
    from torchsal.io.video.read import Video
    from torchsal.io.video.write import CONTAINERS
    from torchsal.runner.video import VideoJob

    if out.suffix.lower() not in CONTAINERS:
        raise click.UsageError(f"OUT must end in one of {', '.join(CONTAINERS)}, got {out.name!r}")
    try:
        saliency = VideoSaliency(build_detector(method, settings, 0, False)[0])
    except (TypeError, ValueError) as error:
        raise click.UsageError(f"{method}: {error}") from error
    job = VideoJob(saliency, kind, aspect[1] if aspect else 1, choose_device(device), overwrite)
    try:
        is_new = job.run(video := Video(source), out)
    except av.FFmpegError as error:
        # After a failed write, closing the file fails too, and says less.
        reason = getattr(error.__context__, "strerror", error.strerror)
        raise click.ClickException(f"cannot make {out} from {source}: {reason}") from error
    if video.left_out:
        click.echo(f"Left out: {', '.join(video.left_out)}", err=True)
    click.echo(f"{click.format_filename(out)}: {'written' if is_new else 'up to date'}")
