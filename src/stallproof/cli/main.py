"""The `stallproof` command."""

import gc
import importlib
import sys
from pathlib import Path

import click

from stallproof import commands
from stallproof.spec.errors import InputError


class LazyCommands(click.Group):
    """Imports only the command that runs, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(file.parent.name for folder in commands.__path__ for file in Path(folder).glob("*/cli.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{cmd_name}.cli"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(error))
            click.echo(f"stallproof: {shown}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("stallproof: interrupted", err=True)
            sys.exit(130)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="stallproof", prog_name="stallproof")
def main() -> None:
    """Finds stalls, deadlocks and misleading queue metrics in Triton Inference Server deployments."""
    # Searches make millions of small objects and few cycles. Collecting less often saves a fifth of their time.
    gc.set_threshold(100_000, 50, 100)
