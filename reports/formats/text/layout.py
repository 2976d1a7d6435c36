"""Fits words and tables to a width. Rich's own layout would fold a long path or query, and takes long to import."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len

from stallproof.reports.document.blocks import Table, Tone
from stallproof.reports.document.words import visible

Span = tuple[str, str]  # text, and its rich style
Line = list[Span]

STYLES = {
    Tone.PLAIN: "",
    Tone.QUIET: "dim",
    Tone.GOOD: "green",
    Tone.BEST: "bold green underline",
    Tone.INFO: "cyan",
    Tone.WARN: "yellow",
    Tone.BAD: "red",
}
GUTTER = "  "
NARROWEST_COLUMN = 16
WORD = re.compile(r"(?:`[^`]*`|\S)+")


def wrapped(text: str, width: int, first_width: int | None = None) -> list[str]:
    """Breaks only at spaces, and not at those between backticks."""
    room = width if first_width is None else first_width
    lines, line = [], ""
    for word in WORD.findall(visible(text)):
        if line and cell_len(line) + 1 + cell_len(word) > room:
            lines.append(line)
            line, room = word, width
        else:
            line = f"{line} {word}" if line else word
    return [*lines, line]


def table_lines(table: Table, width: int) -> Iterator[Line]:
    if not (columns := table.filled_columns()):
        return
    texts = [[visible(table.headers[c]), *(visible(row[c].text) for row in table.rows)] for c in columns]
    widths = _widths(texts, width - len(GUTTER) * (len(columns) - 1))
    styles = [["dim"] * len(columns), *([STYLES[row[c].tone] for c in columns] for row in table.rows)]
    for row, row_styles in zip(zip(*texts, strict=True), styles, strict=False):
        if not any(row):
            continue
        cells = [wrapped(text, room) for text, room in zip(row, widths, strict=True)]
        for parts in zip_longest(*cells, fillvalue=""):
            line: Line = []
            for part, room, column, style in zip(parts, widths, columns, row_styles, strict=True):
                padding = " " * (room - cell_len(part))
                line.append(((padding + part if column in table.numeric else part + padding) + GUTTER, style))
            yield line


def _widths(columns: Sequence[Sequence[str]], available: int) -> list[int]:
    """Narrows the widest column first, but none below its longest word."""
    widths = [max(map(cell_len, texts)) for texts in columns]
    floors = [max([NARROWEST_COLUMN, *map(cell_len, WORD.findall("\n".join(texts)))]) for texts in columns]
    widths = [min(width, max(floor, available)) for width, floor in zip(widths, floors, strict=True)]
    for _ in range(sum(widths) - available):
        if not (loose := [column for column, floor in enumerate(floors) if widths[column] > floor]):
            break
        widths[max(loose, key=widths.__getitem__)] -= 1
    return widths
