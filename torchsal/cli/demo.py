"""`torchsal demo`."""

from pathlib import Path

import click

from torchsal.cli.options import build_detector, choose_device, parse_methods
from torchsal.cli.run import conclude
from torchsal.cli.startup import import_torch

_PHOTOGRAPHS = Path(__file__).parents[1] / "assets"


@click.command("demo")
@click.argument(
    "folder",
    metavar="[OUT]",
    default="torchsal-demo",
    type=click.Path(file_okay=False, path_type=Path),
)
@click.option(
    "-m",
    "--methods",
    multiple=True,
    default=["object,gaze,mspca,msnr"],
    show_default=True,
    metavar="A,B",
    help="The detectors to show.",
)
def demo_command(folder: Path, methods: tuple[str, ...]) -> None:
    """Make maps and a contact sheet of four bundled photographs.

    They go to OUT, which is ./torchsal-demo by default.
    """
    import_torch()
    from torchsal.detectors.pictures import to_picture
    from torchsal.draw import sheet
    from torchsal.io import find_images, output_names, read_image, store
    from torchsal.io.writers import PNG
    from torchsal.runner.job import Job, run_job
    from torchsal.runner.render import GreyMap

    detectors = {name: build_detector(name, {}, 0, False) for name in parse_methods(methods)}
    photographs = sorted(find_images(_PHOTOGRAPHS))
    columns = {"photograph": photographs}
    for name, detector in detectors.items():
        job = Job(detector, GreyMap(), choose_device(None))
        conclude(run_job(job, _PHOTOGRAPHS, folder / name), folder / name)
        columns[name] = [folder / name / output.name for output in output_names(photographs)]
    page = sheet({title: list(map(read_image, paths)) for title, paths in columns.items()})
    store.save(folder / "sheet.png", to_picture(page), PNG)
    click.echo(f"The contact sheet is {click.format_filename(folder / 'sheet.png')}")
