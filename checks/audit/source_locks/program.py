"""What functions tell each other: summaries of their locking, and the callbacks that they store."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node

from stallproof.checks.audit.source_locks.holding import HeldLocks
from stallproof.checks.audit.source_locks.index import NameIndex
from stallproof.checks.audit.source_locks.model import NOTHING, THIS, CppFunction, Mutex, Value, WrittenType
from stallproof.checks.audit.source_locks.syntax import error_lines, items, line_of, part
from stallproof.spec.results.verdicts import LockEdge


class CallContext(NamedTuple):
    """A function, with what about one call of it bears on locking. Each context is read on its own."""

    function: CppFunction
    arguments: tuple[tuple[int, Value], ...] = ()  # those that carry a lock or a callback, by position
    reentrant: frozenset[str] = frozenset()  # the recursive locks that the caller holds


class Acquisition(NamedTuple):
    lock: Mutex
    released: frozenset[str]  # the caller's locks that are let go at that moment


class CallPath(NamedTuple):
    file: str
    line: int
    via: tuple[str, ...] = ()


class Unfollowed(NamedTuple):
    """Something that was not followed."""

    file: str
    line: int
    reason: str
    holding: HeldLocks = HeldLocks()
    hides_a_lock: bool = False  # it matters even while nothing is held


def parse_errors(file: str, node: Node) -> list[Unfollowed]:
    return [Unfollowed(file, line, "a parse error, so the code here may be misread") for line in error_lines(node)]


@dataclass
class LockSummary:
    # What its callers need:
    takes: dict[Acquisition, CallPath] = field(default_factory=dict)
    keeps: frozenset[Mutex] = frozenset()
    releases: frozenset[str] = frozenset()
    result: Value = NOTHING
    # What the report needs:
    edges: list[LockEdge] = field(default_factory=list)
    same_name: list[LockEdge] = field(default_factory=list)
    calls: dict[CallContext, HeldLocks] = field(default_factory=dict)  # each with the locks held around it
    own_locks: set[str] = field(default_factory=set)  # taken in its own body
    local_mutexes: set[str] = field(default_factory=set)
    threads: list[CppFunction] = field(default_factory=list)
    gaps: list[Unfollowed] = field(default_factory=list)

    def effect(self) -> object:
        return self.takes.keys(), self.keeps, self.releases, self.result


class Program:
    """Whenever a fact changes, the contexts that relied on it become pending again."""

    def __init__(self, index: NameIndex, macros: dict[str, str]) -> None:
        self.index = index
        self.macros = macros
        self.summaries: dict[CallContext, LockSummary] = {}
        self.pending: dict[CallContext, None] = {}
        self._stored: dict[str, Value] = {}
        self._lambdas: dict[tuple[str, Node], CppFunction] = {}
        self._readers: defaultdict[object, dict[CallContext, None]] = defaultdict(dict)

    def summary(self, context: CallContext, reader: CallContext | None = None) -> LockSummary:
        if context not in self.summaries:
            self.summaries[context] = LockSummary()
            self.pending[context] = None
            self._readers[context.function][context] = None
        if reader:
            self._readers[context][reader] = None
        return self.summaries[context]

    def record(self, context: CallContext, summary: LockSummary) -> None:
        if summary.effect() != self.summaries[context].effect():
            self.pending.update(self._readers[context])
        self.summaries[context] = summary

    def stored(self, place: str, reader: CallContext) -> Value:
        self._readers[place][reader] = None
        return self._stored.get(place, NOTHING)

    def store(self, place: str, value: Value) -> None:
        if not place or not (value.locks or value.callbacks):
            return
        before = self._stored.get(place, NOTHING)
        after = before | Value(locks=value.locks, callbacks=value.callbacks).renamed({})
        if after != before:
            self._stored[place] = after
            self.pending.update(self._readers[place])

    def closure(self, node: Node, within: CppFunction, variables: dict[str, Value]) -> CppFunction:
        key = (within.file, node)
        if key not in self._lambdas:
            parameters = items(part(part(node, "declarator"), "parameters"))
            name = f"lambda at line {line_of(node)} of {within.name.rpartition(' of ')[2]}"
            scope = within.scope
            returns = WrittenType(None, None, scope)
            self._lambdas[key] = CppFunction(name, within.file, node, scope, parameters, returns, part(node, "body"))
        function = self._lambdas[key]
        before = dict(function.captured)
        for name, value in variables.items():
            seen = value.renamed({THIS: THIS})
            function.captured[name] = before.get(name, seen) | seen
        if function.captured != before:
            self.pending.update(self._readers[function])
        self.summary(CallContext(function))
        return function
