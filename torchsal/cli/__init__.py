"""The `torchsal` command. Commands import torch when they run, so that `--help` is instant."""

import click

from torchsal.cli.catalog import list_command
from torchsal.cli.demo import demo_command
from torchsal.cli.eval import eval_command
from torchsal.cli.run import run_command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="torchsal")
def main() -> None:
    """Training-free image saliency."""


main.add_command(demo_command)
main.add_command(eval_command)
main.add_command(list_command)
main.add_command(run_command)
