"""`torchsal list`."""

import click

from torchsal.cli.startup import import_torch

_CAPABILITIES = ("compile", "export", "flat", "gradients", "onnx")


@click.command("list")
def list_command() -> None:
    """List the detectors, and what each supports.

    \b
    compile    torch.compile, as one graph
    export     torch.export
    flat       zeros on a featureless image
    gradients  backward through the map, and torch.func.grad
    onnx       torch.onnx.export, with a dynamic batch
    """
    import_torch()
    from torchsal.detectors.registry import find, list_detectors

    names = list_detectors()
    width = max(map(len, names))
    for name in names:
        try:
            factory = find(name)
        except Exception as error:  # One broken plug-in must not hide the rest.
            click.echo(f"{name:{width}}  {error}")
            continue
        has = getattr(factory, "capabilities", ())
        cells = (word if word in has else "-".ljust(len(word)) for word in _CAPABILITIES)
        summary = (factory.__doc__ or "").strip().partition("\n")[0]
        click.echo(f"{name:{width}}  {' '.join(cells)}  {summary}".rstrip())
