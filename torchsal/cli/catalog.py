"""`torchsal list`."""

import inspect

import click

from torchsal.cli.startup import import_torch


@click.command("list")
def list_command() -> None:
    """List the detectors, and in brackets what each supports.

    \b
    gradients  backward through the map
    compile    torch.compile, as one graph
    export     torch.export
    flat       zeros on a featureless image
    """
    import_torch()
    from torchsal.detectors.registry import DETECTORS

    width = max(map(len, DETECTORS))
    for name, detector in DETECTORS.items():
        summary = (inspect.getdoc(detector) or "").partition("\n")[0]
        click.echo(f"{name:{width}}  {summary}  [{', '.join(sorted(detector.capabilities))}]")
