"""Lays out the wait-for graph and the lock graph."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stallproof.reports.document.evidence import cycle_edges, edge_text
from stallproof.reports.document.step_words import Spelling
from stallproof.reports.document.wait_order import WaitGraph
from stallproof.reports.document.words import visible
from stallproof.spec.results.verdicts import LockGraph

LETTER = 7.3  # the width of a letter of a node's name
NODE_HEIGHT = 26
MOST_WAITS = 16
LOCK_ROW = 36


@dataclass(frozen=True)
class Node:
    name: str
    label: str
    x: float
    y: float
    width: float
    on_cycle: bool


@dataclass(frozen=True)
class Arrow:
    path: str
    head: str
    title: str
    on_cycle: bool
    middle: complex | None = None  # where its number stands
    added: bool = False  # by a patch


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    nodes: Sequence[Node]
    arrows: Sequence[Arrow]


def wait_drawing(graph: WaitGraph, spell: Spelling) -> Drawing:
    """The instances stand in a ring, those of the cycle in its order. Points are complex numbers."""
    waits = (*graph.cycle, *graph.others)[:MOST_WAITS]
    names = list(dict.fromkeys(name for wait in waits for name in (wait.waiter, wait.holder)))
    labels = [visible(spell(name)) for name in names]
    box = LETTER * max(map(len, labels)) + 20
    radii = complex(max(100, box * (0.7 if len(names) < 7 else len(names) / 7)), 30 + 17 * len(names))
    angles = (math.tau * number / len(names) for number in range(len(names)))
    points = [complex(radii.real * math.sin(angle), -radii.imag * math.cos(angle)) for angle in angles]
    corner = complex(min(-60, *(p.real for p in points)) - box / 2 - 4, -radii.imag - NODE_HEIGHT)
    at = {name: point - corner for name, point in zip(names, points, strict=True)}
    ring = {wait.waiter for wait in graph.cycle}
    nodes = [Node(n, label, at[n].real, at[n].imag, box, n in ring) for n, label in zip(names, labels, strict=True)]
    arrows = [_wait_arrow(at[w.waiter], at[w.holder], box, w.reason, w in graph.cycle) for w in waits]
    below = 80 if any(wait.waiter == wait.holder for wait in waits) else 36
    return Drawing(round(-2 * corner.real), round(max(p.imag for p in at.values()) + below), nodes, arrows)


def _wait_arrow(start: complex, end: complex, box: float, title: str, on_cycle: bool) -> Arrow:
    if start == end:
        start, end = start + complex(16, NODE_HEIGHT / 2), end + complex(-16, NODE_HEIGHT / 2 + 2)
        first, second = start + complex(34, 62), end + complex(-34, 62)
    else:
        # The bend keeps apart the two arrows of a pair that wait for each other.
        first = second = (start + end) / 2 + (end - start) / abs(end - start) * -30j
        start, end = _on_rim(start, first, box), _on_rim(end, second, box)
    middle = (start + 3 * first + 3 * second + end) / 8
    return Arrow(_curve(start, first, second, end), _head(second, end), title, on_cycle, middle)


def _on_rim(centre: complex, towards: complex, box: float) -> complex:
    way = towards - centre
    return centre + way / max(abs(way.real) / (box / 2 + 2), abs(way.imag) / (NODE_HEIGHT / 2 + 2), 1)


def _curve(*points: complex) -> str:
    start, *rest = map(_pair, points)
    return f"M{start} C{' '.join(rest)}"


def _head(towards_from: complex, tip: complex) -> str:
    way = (tip - towards_from) / (abs(tip - towards_from) or 1)
    return " ".join(map(_pair, (tip, tip + way * complex(-9, 4), tip + way * complex(-9, -4))))


def _pair(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def lock_drawing(graph: LockGraph, added: Collection[tuple[str, str]]) -> Drawing:
    """The locks stand in a column, in the order of taking. An arrow that runs up, on the left, breaks it."""
    names, telling = _lock_order(graph)
    telling.update(added)
    row = {name: number for number, name in enumerate(names)}
    edges = list({(edge.held, edge.taken): edge for edge in graph.edges if (edge.held, edge.taken) in telling}.values())
    on_cycle = {(edge.held, edge.taken) for cycle in graph.cycles for edge in cycle_edges(graph, cycle)}
    box = LETTER * max(len(visible(name)) for name in names) + 20
    spans = [row[edge.taken] - row[edge.held] for edge in edges]
    left = 2 + (_reach(min(spans)) if min(spans) <= 0 else 0)
    ring = {name for ends in on_cycle for name in ends}
    nodes = [Node(n, visible(n), left + box / 2, LOCK_ROW * (row[n] + 0.5), box, n in ring) for n in names]
    arrows = []
    for edge, span in zip(edges, spans, strict=True):
        side, x = (1, left + box) if span > 0 else (-1, left)
        start, end = complex(x, nodes[row[edge.held]].y + 6 * side), complex(x, nodes[row[edge.taken]].y - 6 * side)
        bulge = side * _reach(span) * 1.25
        path = _curve(start, start + bulge, end + bulge, end)
        ends = edge.held, edge.taken
        arrows.append(Arrow(path, _head(end + bulge, end), edge_text(edge), ends in on_cycle, added=ends in added))
    return Drawing(round(left + box + _reach(max(spans)) + 2), LOCK_ROW * len(names), nodes, arrows)


def _reach(span: int) -> float:
    return 12 + 16 * math.pow(abs(span), 0.8)


def _lock_order(graph: LockGraph) -> tuple[list[str], set[tuple[str, str]]]:
    """The locks in order, and the edges that no chain of others implies."""
    import networkx as nx

    # Each cycle's locks stay together, so only its own edges run upwards.
    pairs = [(edge.held, edge.taken) for edge in graph.edges]
    condensed = nx.condensation(nx.DiGraph(pairs))
    members = {group: sorted(condensed.nodes[group]["members"]) for group in condensed}
    order = nx.lexicographical_topological_sort(condensed, lambda group: members[group][0])
    group_of, reduced = condensed.graph["mapping"], nx.transitive_reduction(condensed)
    telling = {(a, b) for a, b in pairs if group_of[a] == group_of[b] or reduced.has_edge(group_of[a], group_of[b])}
    return [name for group in order for name in members[group]], telling
