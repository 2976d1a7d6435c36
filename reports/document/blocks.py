"""The parts of an outline: what a report says, before text, Markdown or HTML gives it a look.

Every string here is plain text, which each format escapes in its own way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from textwrap import dedent

from stallproof.spec.results.findings import Level
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Reading, Run
from stallproof.spec.results.verdicts import LockGraph


class Tone(StrEnum):
    PLAIN = "plain"
    QUIET = "quiet"
    GOOD = "good"
    INFO = "info"
    WARN = "warn"
    BAD = "bad"


EXIT_TONES = {0: Tone.GOOD, 1: Tone.BAD, 3: Tone.WARN}
LEVEL_TONES = {Level.ERROR: Tone.BAD, Level.WARNING: Tone.WARN, Level.NOTE: Tone.INFO}


@dataclass(frozen=True)
class Paragraph:
    text: str
    label: str = ""
    tone: Tone = Tone.PLAIN
    continues: bool = False  # it belongs under the label of an earlier one


@dataclass(frozen=True)
class Code:
    """Lines to paste, which are never wrapped."""

    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: frozenset[int] = frozenset()  # the columns to align right

    def filled_columns(self) -> list[int]:
        return [column for column in range(len(self.headers)) if any(row[column].text for row in self.rows)]


@dataclass(frozen=True)
class Trace:
    """A run's steps, told so as to show the violation of `property`, or else its hang, or else its first."""

    run: Run
    property: str | None = None


@dataclass(frozen=True)
class Figure:
    """A drawing for the formats that can draw. The blocks beside it give the same facts in words."""

    subject: Run | tuple[Reading, ...] | QueryCounterexample | LockGraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    tone: Tone = Tone.PLAIN
    place: str = ""
    folded: bool = False  # closed at first, where the format can fold


Block = Paragraph | Code | Bullets | Table | Trace | Figure | Section


@dataclass(frozen=True)
class Outline:
    title: str
    blocks: Sequence[Block]
    result: Paragraph | None = None  # a page opens with it; a terminal shows it last, where the eye lands
    next_steps: Sequence[str] = ()
    title_in_text: bool = False  # a terminal leaves out a title that only repeats the command


@dataclass(frozen=True)
class DetailLimits:
    """How much of a long report to show."""

    whole: int  # entries of one list that are shown whole
    brief: int  # further entries that get one line
    rows: int  # of a table
    traces: int = 0  # counterexamples shown beyond the first of each failing rule
    extras: bool = False  # whether to add what only some readers want


SEE_ALL = "--format html or json shows all"


def table(headers: Sequence[str], rows: Sequence[Sequence[Cell | str]], numeric: Sequence[int] = ()) -> Table:
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return Table(headers, cells, frozenset(numeric))


def prose(text: str, label: str = "") -> Iterator[Block]:
    """A message's lines as paragraphs. Those that start with a space are to be pasted."""
    labelled = bool(label)
    for indented, lines in groupby(filter(str.strip, text.split("\n")), lambda line: line.startswith(" ")):
        if indented:
            if label:
                yield Paragraph("", label)
            yield Code(dedent("\n".join(lines)))
        else:
            yield from (Paragraph(line, "" if index else label, continues=labelled) for index, line in enumerate(lines))
        label = ""


def capped(items: Sequence[str], most: int) -> Bullets:
    if len(items) <= most + 1:
        return Bullets(items)
    return Bullets([*items[:most], f"and {len(items) - most:,} more ({SEE_ALL})"])
