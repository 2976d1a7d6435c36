"""A counterexample as a Mermaid sequence diagram."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import wrap

from stallproof.reports.document.trace_rows import Row, SkippedSteps, TraceRows
from stallproof.reports.document.wait_order import MOST_WAITS, wait_graph
from stallproof.reports.document.words import visible
from stallproof.spec.inputs.scenario import Action

LABEL_WIDTH = 36
PLAIN_MARKS = " ,./()-_="


def sequence_diagram(told: TraceRows, rows: Sequence[Row | SkippedSteps]) -> str | None:
    graph = wait_graph(told.waits)
    waits = (graph.cycle or graph.others)[:MOST_WAITS]
    threads = [row.last.thread for row in rows if isinstance(row, Row)]
    threads += [name for wait in waits for name in (wait.waiter, wait.holder)]
    # A thread's name is only ever a label, so no name can be read as a keyword.
    ids = {thread: f"t{number}" for number, thread in enumerate(dict.fromkeys(threads))}
    if not ids:
        return None
    lines = [f"participant {id_} as {_label(thread)}" for thread, id_ in ids.items()]
    lines += _steps(told, rows, ids)
    lines += [f"{ids[wait.waiter]}--x{ids[wait.holder]}: {_label(wait.reason)}" for wait in waits]
    return "\n  ".join(["sequenceDiagram", *lines])


def _steps(told: TraceRows, rows: Sequence[Row | SkippedSteps], ids: Mapping[str, str]) -> Iterator[str]:
    everyone = "t0" if len(ids) == 1 else f"t0,t{len(ids) - 1}"
    looping = False
    for row in rows:
        if isinstance(row, SkippedSteps):
            yield f"Note over {everyone}: {_label(row.text)}"
            continue
        if looping != told.in_loop(row.indices[0]):
            looping = not looping
            yield "loop for ever" if looping else "end"
        yield _step(told, row, ids)
        if told.violation and told.marked in row.indices:
            yield f"Note over {everyone}: {_label(f'{told.violation.property} is violated')}"
    if looping:
        yield "end"


def _step(told: TraceRows, row: Row, ids: Mapping[str, str]) -> str:
    step = row.last
    text = _label(f"{row.numbers}. {row.text}")
    if told.shows_count:
        text += f"<br/>{_label(told.count_text(step))}"
    own, batcher = ids[step.thread], step.batcher and ids.get(step.batcher)
    if batcher and step.action in (Action.SEND, Action.WAKE_BATCHER):
        return f"{own}->>{batcher}: {text}"
    if batcher and step.action is Action.TAKE:
        return f"{batcher}->>{own}: {text}"
    return f"Note over {own}: {text}"


def _label(text: str) -> str:
    """Whatever Mermaid could read as syntax or markup becomes a character code."""
    lines = wrap(visible(text), LABEL_WIDTH, break_long_words=False, break_on_hyphens=False) or ["-"]
    return "<br/>".join(
        "".join(c if c.isalnum() or c in PLAIN_MARKS else f"#{ord(c)};" for c in line) for line in lines
    )
