"""Shows an outline as lines of a terminal."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len

from stallproof.reports.document.blocks import (
    BarPlot,
    Block,
    Bullets,
    Code,
    DetailLimits,
    LinePlot,
    Outline,
    Paragraph,
    Quote,
    Section,
    Table,
    Tone,
    Trace,
)
from stallproof.reports.document.plots import plot_in_words
from stallproof.reports.document.short_names import short_names
from stallproof.reports.document.trace_rows import LOOP, MARK, TraceRows
from stallproof.reports.document.view import View
from stallproof.reports.document.wait_order import wait_graph
from stallproof.reports.document.words import upstream_links, visible, visible_code
from stallproof.reports.formats.text.layout import STYLES, Line, table_lines, wrapped

TWO_SCREENS = 96
TALLEST_TRACE = 21
DETAIL_LEVELS = (
    DetailLimits(12, 10, 30, traces=3),
    DetailLimits(12, 10, 30, traces=1),
    DetailLimits(12, 10, 30),
    DetailLimits(6, 5, 30),
    DetailLimits(4, 3, 30),
    DetailLimits(2, 2, 30),
    DetailLimits(1, 1, 30),
)
VERBOSE = DetailLimits(sys.maxsize, sys.maxsize, sys.maxsize, traces=50, verbose=True)
INDENT = "  "
NEXT = "Next: "
PASSAGE_WIDTH = 100


def report_lines(view: View, width: int, more_steps: Sequence[str] = (), verbose: bool = False) -> list[Line]:
    """A view that asks for it is told ever more briefly, until it fits two screens."""
    for limits in [VERBOSE] if verbose else DETAIL_LEVELS if view.fits_two_screens else DETAIL_LEVELS[:1]:
        told = view.outline(limits)
        lines = outline_lines(replace(told, next_steps=[*told.next_steps, *more_steps]), width)
        if len(lines) <= TWO_SCREENS:
            break
    return lines


def outline_lines(told: Outline, width: int) -> list[Line]:
    lines: list[Line] = []
    blocks = [Section(told.title, told.blocks)] if told.title_in_text else told.blocks
    for above, block in zip([None, *blocks], blocks, strict=False):
        if lines and (isinstance(block, Section) or isinstance(above, Section)):
            lines.append([])
        lines += _block(block, width)
    if links := dict(link for line in lines for text, _ in line for link in upstream_links(text) if link[1]):
        lines += [[], *([(f"{name}: {url}", "dim")] for name, url in links.items())]
    if told.result or told.next_steps:
        lines.append([])
    if told.result:
        lines += ([(text, f"bold {STYLES[told.result.tone]}")] for text in wrapped(told.result.text, width))
    for position, step in enumerate(told.next_steps):
        lines += _hanging(" " * len(NEXT) if position else NEXT, step, width, Tone.PLAIN, " " * len(NEXT) + INDENT)
    return lines


def plain(lines: Sequence[Line]) -> str:
    return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in lines)


def blocks_text(blocks: Sequence[Block]) -> str:
    """For formats that carry a passage of plain text."""
    return plain([line for block in blocks for line in _block(block, PASSAGE_WIDTH)])


def _block(block: Block, width: int) -> Iterator[Line]:
    match block:
        case Paragraph(text, label, tone, continues):
            lead = f"{visible(label)}: " if label else ""
            yield from _hanging(lead, text, width, tone, INDENT if label or continues else "")
        case Code():
            yield from (
                [(2 * INDENT + visible_code(line), STYLES[tone] or "cyan")] for line, tone in block.toned_lines()
            )
        case Quote(line, text):
            yield [(f"{INDENT}{line} | ", "dim"), (visible(text), "")]
        case LinePlot() | BarPlot():
            yield from (line for inner in plot_in_words(block) for line in _block(inner, width))
        case Bullets(items):
            for item in items:
                yield from _hanging("- ", item, width, Tone.PLAIN, INDENT)
        case Table():
            yield from table_lines(block, width)
        case Trace():
            yield from _trace(TraceRows(block), width)
        case Section():
            yield from _section(block, width)


def _hanging(lead: str, text: str, width: int, tone: Tone, indent: str) -> Iterator[Line]:
    first, *rest = wrapped(text, width - len(indent), width - cell_len(lead))
    yield [(lead, f"bold {STYLES[tone]}"), (first, STYLES[tone])]
    yield from ([(indent + line, STYLES[tone])] for line in rest)


def _section(section: Section, width: int) -> Iterator[Line]:
    *earlier, last = wrapped(section.title, width)
    style = f"bold {STYLES[section.tone]}"
    yield from ([(text, style)] for text in earlier)
    yield [(last, style), (f" {visible(section.place)}", "bold")]
    for block in section.blocks:
        yield from ([(INDENT, ""), *line] for line in _block(block, width - len(INDENT)))


def _trace(told: TraceRows, width: int) -> Iterator[Line]:
    spell = short_names(told.run.scenario.system.models, width // 4)
    for most in (20, 14, 12, 10, 8):
        lines = list(table_lines(told.table(told.rows(most, spell), spell), width))
        if len(lines) <= TALLEST_TRACE:
            break
    yield from lines
    if lines and (legend := told.legend()):
        yield from _hanging(INDENT, legend, width, Tone.QUIET, INDENT)
    if note := told.loop_note():
        yield from _hanging(f"{LOOP} ", note, width, Tone.WARN, INDENT)
    if verdict := told.verdict():
        yield from _hanging(f"{MARK} ", verdict, width, Tone.BAD, INDENT)
    if told.waits:
        graph = wait_graph(told.waits)
        yield from _section(Section(graph.title, [Bullets(graph.lines())]), width)
