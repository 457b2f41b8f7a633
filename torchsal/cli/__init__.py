"""The ``torchsal`` command. Commands import torch when they run, so that ``--help`` is instant."""

import click


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="torchsal")
def main() -> None:
    """Training-free image saliency."""
