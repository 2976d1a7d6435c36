"""`stallproof explain`."""

import difflib
from dataclasses import asdict, replace
from pathlib import Path

import click

from stallproof.cli.emit import deliver, deliver_lines, text_width
from stallproof.reports.document.blocks import Section
from stallproof.reports.formats.json import FORMAT_VERSION, dumps
from stallproof.reports.formats.markdown import outline_markdown
from stallproof.reports.formats.text.terminal import outline_lines
from stallproof.reports.views.explain import entry_outline, index_outline
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.catalogue.index import ENTRIES
from stallproof.spec.errors import InputError

FORMATS = ("text", "json", "markdown", "html")


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--format", "report_format", type=click.Choice(FORMATS), default="text", show_default=True)
@click.option("--output", type=click.Path(path_type=Path), metavar="FILE", help="Write it here.")
def explain(name: str | None, report_format: str, output: Path | None) -> None:
    """Explains a rule or property: cause, symptom, cure.

    With no ID it lists them all.
    """
    entry = None if name is None else _entry(name)
    told = entry_outline(entry) if entry else index_outline()
    match report_format:
        case "text":
            titled = replace(told, blocks=[Section(told.title, told.blocks)]) if entry else told
            deliver_lines(outline_lines(titled, text_width()), output)
        case "json":
            entries = [asdict(each) for each in ([entry] if entry else ENTRIES.values())]
            deliver(dumps({"format_version": FORMAT_VERSION, "entries": entries}), output)
        case "markdown":
            deliver(outline_markdown(told, depth=1), output)
        case "html":
            from stallproof.reports.formats.html.page import outline_page

            deliver(outline_page(told), output)


def _entry(name: str) -> Entry:
    spelt = name.strip().lower().replace("_", "-")
    if spelt in ENTRIES:
        return ENTRIES[spelt]
    alike = [known for known in ENTRIES if spelt and spelt in known] or difflib.get_close_matches(spelt, ENTRIES)
    guess = f"did you mean {' or '.join(alike[:3])}? " if alike else ""
    raise InputError(f"no rule or property is named {name!r}: {guess}`stallproof explain` lists them all")
