"""The parts of an outline: what a report says, before text, Markdown or HTML gives it a look.

Every string here is plain text, which each format escapes in its own way.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from textwrap import dedent

from stallproof.spec.results.findings import Level
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import LockGraph


class Tone(StrEnum):
    PLAIN = "plain"
    QUIET = "quiet"
    GOOD = "good"
    BEST = "best"  # stands out beside GOOD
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
    """Lines to paste. A terminal never wraps them, and a page gives them a button that copies them."""

    text: str
    language: str = ""  # for Markdown; "diff" is coloured in every format

    def toned_lines(self) -> list[tuple[str, Tone]]:
        lines = self.text.split("\n")
        if self.language != "diff":
            return [(line, Tone.PLAIN) for line in lines]
        tones = {"+": Tone.GOOD, "-": Tone.BAD, "@": Tone.QUIET}
        return [
            (line, Tone.QUIET if line.startswith(("+++ ", "--- ")) else tones.get(line[:1], Tone.PLAIN))
            for line in lines
        ]


@dataclass(frozen=True)
class Quote:
    """A line of the user's file."""

    line: int
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone = Tone.PLAIN
    link: str = ""  # a section's anchor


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

    subject: Run | LockGraph
    added_edges: frozenset[tuple[str, str]] = frozenset()  # of a lock graph: those that patches add


@dataclass(frozen=True)
class ReferenceLine:
    """A value to compare with, such as an objective or a capacity."""

    label: str
    value: float


@dataclass(frozen=True)
class Curve:
    label: str
    points: Sequence[tuple[float, float | None]]  # in the order of x; None, NaN or an infinity leaves a gap


@dataclass(frozen=True)
class LinePlot:
    title: str
    x_label: str  # with its unit
    y_label: str
    curves: Sequence[Curve]
    reference: ReferenceLine | None = None  # a value of y
    x_reference: ReferenceLine | None = None
    log_y: bool = False
    drawn_only: bool = False  # the blocks beside it give its figures, so text and Markdown leave it out


@dataclass(frozen=True)
class PlottedValue:
    label: str
    value: float | None
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class BarPlot:
    title: str
    bars: Sequence[PlottedValue]
    unit: str = ""
    reference: ReferenceLine | None = None
    drawn_only: bool = False


@dataclass(frozen=True)
class IndexEntry:
    """Where a page's index puts a section, and what its filter knows the section by."""

    kind: str  # a level or a verdict
    group: str  # a rule, or a claim's source
    names: Sequence[str]  # models, or else a file or an id


@dataclass(frozen=True)
class PageIndex:
    """Links to each section that has a `listing`, and a filter. Only a page shows it."""

    headers: tuple[str, str, str]  # what a listing's kind, group and names are called


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    tone: Tone = Tone.PLAIN
    place: str = ""
    folded: bool = False  # closed at first, where the format can fold
    anchor: str = ""  # its address in a page, from `UniqueNames`
    listing: IndexEntry | None = None
    back_to: str = ""  # the anchor of the section that leads here


Block = Paragraph | Code | Quote | Bullets | Table | Trace | Figure | LinePlot | BarPlot | PageIndex | Section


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
    verbose: bool = False  # whether to add what only `--verbose` asks for; a page always does


LEAST_DETAIL = DetailLimits(whole=1, brief=1, rows=1)
SEE_ALL = "--verbose or --format html shows all"


class UniqueNames:
    """Names for a page's sections or for saved files. They are in lower case, as some file systems ignore case."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def new(self, *words: str) -> str:
        stem = re.sub(r"[^a-z0-9_]+", "-", "-".join(words).lower()).strip("-")[:120]
        self._uses[stem] += 1
        return stem if self._uses[stem] == 1 else f"{stem}.{self._uses[stem]}"  # no stem has a dot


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
