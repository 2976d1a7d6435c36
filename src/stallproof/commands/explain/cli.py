"""`stallproof explain`."""

import click

from stallproof.commands.common.options import setting_options
from stallproof.commands.common.output import finish
from stallproof.commands.explain.run import entry_named
from stallproof.commands.explain.view import ExplainView
from stallproof.spec.inputs.settings import Settings


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@setting_options()
def explain(name: str | None, flags: Settings) -> None:
    """Explains a rule or property: cause, symptom, cure.

    With no ID it lists them all.
    """
    finish(ExplainView(None if name is None else entry_named(name)), flags)
