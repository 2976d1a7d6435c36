"""The blocks that show a counterexample or a lock graph."""

from collections.abc import Iterator, Sequence

from stallproof.reports.document.blocks import (
    BarPlot,
    Block,
    Bullets,
    Code,
    Figure,
    Paragraph,
    PlottedValue,
    Section,
    Tone,
    Trace,
    table,
)
from stallproof.reports.document.words import counted, figure, listed, place, visible
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import LockEdge, LockGraph

MOST_SERIES = 6


def counterexample_blocks(example: Run | QueryCounterexample | None, property_id: str | None = None) -> Iterator[Block]:
    if isinstance(example, Run):
        yield Trace(example, property_id)
    elif example is not None:
        yield from _query_blocks(example)


def _query_blocks(example: QueryCounterexample) -> Iterator[Block]:
    yield Paragraph("", "Query")
    yield Code(example.query.strip(), "promql")
    yield Paragraph("", f"Traffic in its {figure(example.window_s)} s window")
    rows = [(f.pod, f.model, figure(f.requests), figure(f.wait_us), f.note) for f in example.traffic]
    yield table(("pod", "model", "requests", "wait (us)", "note"), rows, (2, 3))
    reported = listed([figure(value) for value in example.reported], 4) or "no sample"
    yield Paragraph(f"The true mean wait is {figure(example.true_wait)} {example.unit}; the query gives {reported}.")
    if replicas := example.replicas:
        yield Paragraph(
            f"From {counted(replicas.current, 'replica')} and a target of {figure(replicas.target)}, the autoscaler "
            f"chooses {replicas.chosen}; the true wait calls for {replicas.needed}."
        )
    read = [PlottedValue("query gives", value, Tone.BAD) for value in example.reported[:MOST_SERIES] or [None]]
    yield BarPlot("", [PlottedValue("true wait", example.true_wait), *read], example.unit, drawn_only=True)


def lock_blocks(graph: LockGraph, unpatched: LockGraph | None = None) -> Iterator[Block]:
    locks = {name for edge in graph.edges for name in (edge.held, edge.taken)}
    size = f"{counted(len(locks), 'lock')} and {counted(len(graph.edges), 'edge')}"
    if graph.cycles:
        yield Paragraph(f"{size}, with {counted(len(graph.cycles), 'cycle')}.", tone=Tone.BAD)
    else:
        yield Paragraph(f"{size}, with no cycle.")
    yield Figure(graph, _added_edges(graph, unpatched))
    if graph.same_name:
        names = listed(list(dict.fromkeys(f"`{edge.held}`" for edge in graph.same_name)), 4)
        said = (
            f"A thread can hold one object's {names} while it takes another object's, as a merge does with two "
            "payloads. That edge from a name to itself joins two locks, so it is no cycle, and is not drawn."
        )
        yield Paragraph(said, tone=Tone.QUIET)
    for cycle in graph.cycles[:5]:
        yield Paragraph(cycle_text(cycle), "Cycle", Tone.BAD)
        yield Bullets([edge_text(edge) for edge in cycle_edges(graph, cycle)])


def cycle_text(cycle: Sequence[str]) -> str:
    return " -> ".join([*cycle, cycle[0]])


def cycle_edges(graph: LockGraph, cycle: Sequence[str]) -> list[LockEdge]:
    by_ends = {(edge.held, edge.taken): edge for edge in reversed((*graph.edges, *graph.same_name))}
    return [by_ends[ends] for ends in zip(cycle, [*cycle[1:], cycle[0]], strict=True) if ends in by_ends]


def edge_text(edge: LockEdge, with_calls: bool = True) -> str:
    where = f" at `{place(edge.file, edge.line)}`" if edge.file else ""
    via = f", through {' > '.join(edge.via)}" if edge.via and with_calls else ""
    return visible(f"{edge.held} -> {edge.taken}{where}{via}")


def edge_list(graph: LockGraph, unpatched: LockGraph | None = None) -> Section:
    added = _added_edges(graph, unpatched)
    lines = [
        edge_text(edge) + (" (added by the patches)" if (edge.held, edge.taken) in added else "")
        for edge in graph.edges
    ]
    lines += [f"{edge_text(edge)} (two locks of one name)" for edge in graph.same_name]
    return Section("Each edge", [Bullets(lines)], folded=True)


def _added_edges(graph: LockGraph, unpatched: LockGraph | None) -> frozenset[tuple[str, str]]:
    before = {(edge.held, edge.taken) for edge in (unpatched or graph).edges}
    return frozenset((edge.held, edge.taken) for edge in graph.edges) - before
