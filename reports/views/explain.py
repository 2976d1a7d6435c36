"""What `explain` says."""

from stallproof.reports.document.blocks import Block, Cell, Outline, Paragraph, Section, prose, table
from stallproof.reports.document.words import sentence
from stallproof.reports.views.check import LEVEL_TONES
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.catalogue.index import FAMILIES


def entry_outline(entry: Entry) -> Outline:
    if entry.level is None:
        kind = f"A property of the scheduler. `stallproof verify --property {entry.id}` checks it."
    else:
        kind = f"A rule of `stallproof check`. Its gravest level is {entry.level}."
    parts = {"Cause": entry.cause, "Symptom": entry.symptom, "Cure": entry.cure}
    sections = [Section(title, list(prose(text))) for title, text in parts.items()]
    return Outline(entry.id, [Paragraph(sentence(entry.summary)), Paragraph(kind), *sections])


def index_outline() -> Outline:
    blocks: list[Block] = []
    for title, entries in FAMILIES.items():
        rows = [(e.id, Cell(e.level, LEVEL_TONES[e.level]) if e.level else "", e.summary) for e in entries]
        blocks.append(Section(title, [table(("id", "level", "summary"), rows)]))
    return Outline(
        "Rules and properties", blocks, next_steps=["`stallproof explain ID` gives cause, symptom and cure."]
    )
