"""The `stallproof` command."""

import enum
import gc
import importlib
import sys
import traceback
from pathlib import Path

import click

from stallproof import commands
from stallproof.cli.ctrl_c import interrupts_never_lost
from stallproof.reports.document.words import visible, visible_lines
from stallproof.spec.errors import InputError

INTERNAL_ERROR = 70  # EX_SOFTWARE


class LazyCommands(click.Group):
    """Imports only the command that runs, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(file.parent.name for folder in commands.__path__ for file in Path(folder).glob("*/cli.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        _tune_interpreter()
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{cmd_name}.cli"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with interrupts_never_lost():
                return super().invoke(ctx)
        except InputError as error:
            click.echo(f"stallproof: {visible_lines(str(error))}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("stallproof: interrupted", err=True)
            sys.exit(130)
        except (SystemExit, click.ClickException, click.exceptions.Exit):
            raise
        except BaseException as error:  # a panic in a compiled library is no Exception
            click.echo(f"stallproof: {_internal_error(error)}", err=True)
            raise SystemExit(INTERNAL_ERROR) from error


def _internal_error(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = visible(f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": "))
    return (
        f"internal error, so nothing is decided ({cause}, at {Path(place.filename).name}:{place.lineno}). "
        "To report it, run again with --verbose, and send that output and `stallproof --version` to the maintainers."
    )


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="stallproof", prog_name="stallproof")
def main() -> None:
    """Finds stalls, deadlocks and misleading queue metrics in Triton Inference Server deployments."""


def _tune_interpreter() -> None:
    # Imports and searches make millions of small objects and few cycles. Collecting less often saves a fifth.
    gc.set_threshold(100_000, 50, 100)
    # Python 3.11 alone has this fallback. Members are found without it, but its presence makes `Action.TAKE` four
    # times slower to look up, and the scheduler's steps do little else.
    if "__getattr__" in vars(enum.EnumType):
        delattr(enum.EnumType, "__getattr__")
