"""GitHub-flavoured Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator

from stallproof.reports.document.blocks import (
    BarPlot,
    Block,
    Bullets,
    Cell,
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
from stallproof.reports.document.trace_rows import TraceRows
from stallproof.reports.document.view import View
from stallproof.reports.document.wait_order import wait_graph
from stallproof.reports.document.words import code_spans, upstream_links, visible, visible_code
from stallproof.reports.formats.mermaid import sequence_diagram

COMMENT_LIMIT = 65_000  # GitHub refuses a comment of more than 65,536 characters
DETAIL_LEVELS = (DetailLimits(20, 30, 40, traces=5), DetailLimits(8, 10, 20), DetailLimits(1, 2, 10))
MARKUP = re.compile(r"[\\`*\[\]<|~&$#]|!$|(?<!-)>|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes mentions and links of these even where they are escaped. A word joiner stops it, and does not show.
LINK_START = re.compile(r"@(?=\w)|:(?=//)|(?<=www)(?=\.)|#(?=[0-9])")
LIST_START = re.compile(r"^([0-9]*)((?<![0-9])[-+=]|(?<=[0-9])[.)](?= |$))")


def render(view: View) -> str:
    for limits in DETAIL_LEVELS:
        outline = view.outline(limits)
        text = outline_markdown(outline, depth=1 if outline.title_in_text else 2)
        if len(text) <= COMMENT_LIMIT:
            break
    return text


def outline_markdown(told: Outline, depth: int) -> str:
    parts = [f"{'#' * depth} {escaped(told.title)}"]
    if told.result:
        parts.append(f"**{escaped(told.result.text)}**")
    parts += _blocks(told.blocks, depth + 1)
    if told.next_steps:
        parts += _block(Section("Next", [Bullets(told.next_steps)]), depth + 1)
    return "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return _unlinked(visible(text).strip())


def _unlinked(text: str) -> str:
    return LINK_START.sub(r"\g<0>&NoBreak;", MARKUP.sub(r"\\\g<0>", text))


def inline(text: str) -> str:
    """Backticked spans stay code. All else is text."""
    spans = code_spans(visible(text).strip())
    return LIST_START.sub(r"\1\\\2", "".join(f"`{part}`" if is_code else _linked(part) for part, is_code in spans))


def _linked(text: str) -> str:
    return "".join(f"[{part}]({url})" if url else _unlinked(part) for part, url in upstream_links(text))


def _code(text: str) -> str:
    fence = _fence(text, 1)
    return f"{fence} {visible(text)} {fence}" if "`" in text else f"`{visible(text)}`"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _blocks(blocks: Iterable[Block], depth: int) -> Iterator[str]:
    for block in blocks:
        yield from _block(block, depth)


def _block(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Paragraph(text, label):
            yield f"**{escaped(label)}:** {inline(text)}".rstrip() if label else inline(text)
        case Code(text, language):
            yield "\n".join([_fence(text, 3) + language, *map(visible_code, text.split("\n")), _fence(text, 3)])
        case Quote(line, text):
            yield f"> Line {line}: {_code(text)}"
        case LinePlot() | BarPlot():
            yield from _blocks(plot_in_words(block), depth)
        case Bullets(items):
            yield "\n".join(f"- {inline(item)}" for item in items)
        case Table() if block.rows:
            yield _table(block)
        case Trace():
            yield from _trace(TraceRows(block), depth)
        case Section(title, blocks, _, place):
            yield f"{'#' * min(depth, 6)} {escaped(title)}" + (f" {_code(place)}" if place else "")
            yield from _blocks(blocks, depth + 1)


def _table(table: Table) -> str:
    columns = table.filled_columns()
    rows = [
        [escaped(table.headers[column]) for column in columns],
        ["--:" if column in table.numeric else "---" for column in columns],
        *([_cell(row[column]) for column in columns] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    text = escaped(cell.text)
    return f"**{text}**" if cell.tone in (Tone.BAD, Tone.BEST) and text else text


def _trace(told: TraceRows, depth: int) -> Iterator[str]:
    rows = told.rows()
    if diagram := sequence_diagram(told, rows):
        yield f"```mermaid\n{diagram}\n```"
    yield from map(inline, filter(None, (told.loop_note(), told.verdict(), told.legend())))
    if told.waits:
        graph = wait_graph(told.waits)
        yield from _blocks([Paragraph(graph.title), Bullets(graph.lines())], depth)
    if rows:
        yield f"<details><summary>The steps as a table</summary>\n\n{_table(told.table(rows))}\n\n</details>"
