"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from stallproof.spec.inputs.settings import REPORT_FORMATS
from stallproof.spec.triton.behaviour import Patch

Command = TypeVar("Command", bound=Callable[..., Any])


patch_option = click.option(
    "--patch", "patches", multiple=True, metavar="NAME", help=f"Repeats. One of: none, all, {', '.join(Patch)}."
)
save_option = click.option(
    "--save", type=click.Path(path_type=Path), metavar="DIR", help="Write each counterexample as a file in DIR."
)


def report_options(command: Command) -> Command:
    """Adds `--format` and `--output`."""
    output = click.option("--output", type=click.Path(path_type=Path), metavar="FILE", help="Write the report here.")
    chosen = click.option(
        "--format", "report_format", type=click.Choice(REPORT_FORMATS), default="text", show_default=True
    )
    return chosen(output(command))
