"""`torchsal list`."""

import inspect

import click

from torchsal.cli.startup import import_torch


@click.command("list")
def list_command() -> None:
    """List the detectors, and what each supports.

    \b
    compile    torch.compile, as one graph
    export     torch.export
    flat       zeros on a featureless image
    gradients  backward through the map
    """
    import_torch()
    from torchsal.detectors.registry import DETECTORS

    width = max(map(len, DETECTORS))
    every = sorted(frozenset().union(*(detector.capabilities for detector in DETECTORS.values())))
    for name, detector in DETECTORS.items():
        cells = (word if word in detector.capabilities else "-".ljust(len(word)) for word in every)
        summary = (inspect.getdoc(detector) or "").partition("\n")[0]
        click.echo(f"{name:{width}}  {' '.join(cells)}  {summary}")
