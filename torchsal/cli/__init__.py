"""The `torchsal` command. Commands import torch when they run, so that `--help` is instant."""

import click

from torchsal import __version__
from torchsal.cli.catalog import list_command
from torchsal.cli.demo import demo_command
from torchsal.cli.eval import eval_command
from torchsal.cli.run import run_command
from torchsal.cli.video import video_command


class _Commands(click.Group):
    """Ends any command with a message, not a traceback, on Ctrl-C or a file system's error."""

    def invoke(self, context: click.Context) -> None:
        try:
            super().invoke(context)
        except KeyboardInterrupt:  # Click would exit with 1, which here means failed files.
            click.echo("Stopped: interrupted", err=True)
            context.exit(130)
        except BrokenPipeError:  # Click ends quietly, as `torchsal list | head` should.
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="torchsal")
def main() -> None:
    """Training-free image saliency."""


main.add_command(demo_command)
main.add_command(eval_command)
main.add_command(list_command)
main.add_command(run_command)
main.add_command(video_command)
