"""What `explain` says."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from stallproof.commands.catalogue import ENTRIES, FAMILIES
from stallproof.reports.document.blocks import (
    LEVEL_TONES,
    Block,
    Cell,
    Code,
    DetailLimits,
    Outline,
    Paragraph,
    Section,
    prose,
    table,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.fields import Json
from stallproof.reports.document.view import View
from stallproof.reports.document.words import sentence
from stallproof.spec.catalogue.entry import Entry, Example


@dataclass(frozen=True)
class ExplainView(View):
    entry: Entry | None  # None lists them all

    command = "explain"

    def outline(self, limits: DetailLimits) -> Outline:
        return entry_outline(self.entry) if self.entry else index_outline()

    def fields(self) -> Json:
        return {"entries": [_entry_fields(entry) for entry in self._entries()]}

    def suite(self) -> Suite:
        cases = tuple(
            Case(
                entry.id, "explanation", Standing.REMARK, "\n".join((sentence(entry.summary), *_parts_labelled(entry)))
            )
            for entry in self._entries()
        )
        return Suite("Nothing: these are explanations, not findings.", cases, entries=ENTRIES)

    def _entries(self) -> list[Entry]:
        return [self.entry] if self.entry else list(ENTRIES.values())


def _parts_labelled(entry: Entry) -> list[str]:
    return [f"Cause: {entry.cause}", f"Symptom: {entry.symptom}", f"Cure: {entry.cure}"]


def _entry_fields(entry: Entry) -> Json:
    return {name: getattr(entry, name) for name in ("id", "level", "summary", "cause", "symptom", "cure")}


def entry_outline(entry: Entry) -> Outline:
    if entry.level is None:
        kind = f"A property of the scheduler. `stallproof verify --property {entry.id}` checks it."
    else:
        command = entry.example.args[0] if entry.example else "check"
        kind = f"A rule of `stallproof {command}`. Its gravest level is {entry.level}."
    parts = {"Cause": entry.cause, "Symptom": entry.symptom, "Cure": entry.cure}
    sections = [Section(title, list(prose(text))) for title, text in parts.items()]
    if entry.example:
        sections += _example_sections(entry.example)
    return Outline(entry.id, [Paragraph(sentence(entry.summary)), Paragraph(kind), *sections], title_in_text=True)


def _example_sections(example: Example) -> list[Section]:
    faulty = [*_files(example.faulty_files), *_command("This finds the fault:", example.args)]
    cured = list(_files(example.changed_files))
    if example.cured_args:
        cured += _command("It is gone with these flags:", example.cured_args)
    return [Section("Example", faulty), Section("The example, cured", cured)]


def _files(files: Mapping[str, str]) -> Iterator[Block]:
    for path, text in files.items():
        yield from (Paragraph(f"`{path}`"), Code(text.rstrip()))


def _command(lead: str, args: Sequence[str]) -> list[Block]:
    return [Paragraph(lead), Code(shlex.join(("stallproof", *args)))]


def index_outline() -> Outline:
    blocks: list[Block] = []
    for title, entries in FAMILIES.items():
        rows = [(e.id, Cell(e.level, LEVEL_TONES[e.level]) if e.level else "", e.summary) for e in entries]
        blocks.append(Section(title, [table(("id", "level", "summary"), rows)]))
    return Outline(
        "Rules and properties", blocks, next_steps=["`stallproof explain ID` gives cause, symptom and cure."]
    )
