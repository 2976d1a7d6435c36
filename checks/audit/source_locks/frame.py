"""One reading of one function: its variables, the locks that it holds, and the edges that taking more adds."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from stallproof.checks.audit.source_locks.holding import HeldLocks
from stallproof.checks.audit.source_locks.model import (
    GUARDS,
    MUTEXES,
    NO_GUARD,
    NOTHING,
    POINTERS,
    RECURSIVE_MUTEXES,
    STATIC,
    THIS,
    UNKNOWN,
    CppClass,
    CppFunction,
    Guard,
    Mutex,
    Type,
    Value,
    renamed,
)
from stallproof.checks.audit.source_locks.program import (
    Acquisition,
    CallContext,
    CallPath,
    LockSummary,
    Program,
    Unfollowed,
)
from stallproof.checks.audit.source_locks.syntax import line_of, text
from stallproof.spec.results.verdicts import LockEdge

_EXCERPT_LENGTH = 60


class LocalObject(NamedTuple):
    """A variable whose destructor runs when the block at `depth` ends."""

    depth: int
    declaration: Node
    value: Value


class FunctionReading:
    def __init__(self, program: Program, context: CallContext) -> None:
        self.program = program
        self.index = program.index
        self.context = context
        self.function = context.function
        self.scope = context.function.scope
        self.variables: ChainMap[str, Value] = ChainMap({}, context.function.captured)
        self.holding = HeldLocks()
        self.depth = 1
        self.objects: list[LocalObject] = []
        self.summary = LockSummary()

    def gap(self, node: Node, reason: str, hides_a_lock: bool = False) -> None:
        self.summary.gaps.append(Unfollowed(self.function.file, line_of(node), reason, self.holding, hides_a_lock))

    def variable(self, name: str) -> Value:
        value = self.variables[name]
        stored = self.program.stored(value.place, self.context)
        return value if stored is NOTHING else value | stored

    def member(self, record: CppClass, name: str, owner: str) -> Value:
        declared = record.fields[name]
        member_type = self.index.type_of(declared)
        place = self.index.member_name(record, name)
        stored = self.program.stored(place, self.context)
        locks = stored.locks or named_locks(place, member_type, STATIC if declared.is_static else owner)
        if record.is_outside_scheduler and not locks:
            # Each request has callbacks of its own. Pooled by member, any response would seem to call every client.
            return Value(member_type)
        return Value(member_type, locks, stored.callbacks, place=place)

    def acquire(self, node: Node, mutexes: Sequence[Value], blocks: bool = True) -> None:
        """Takes `mutexes` as one step, as `std::lock` does: none waits while another of them is held."""
        for mutex in mutexes:
            if not mutex.locks:
                self.gap(node, f"which mutex `{excerpt(node)}` takes is unknown", hides_a_lock=True)
            for lock in sorted(mutex.locks) if blocks else ():
                self._take(Acquisition(lock, frozenset()), CallPath(self.function.file, line_of(node)))
        for mutex in mutexes:
            for lock in mutex.locks:
                self.summary.own_locks.add(lock.name)
                self.holding = self.holding.with_lock(lock, mutex.guard, is_sure=len(mutex.locks) == 1)

    def release(self, mutex: Value) -> None:
        for lock in sorted(mutex.locks):
            self.holding = self.holding.unlocked(lock, mutex.guard)

    def _take(self, taking: Acquisition, route: CallPath) -> None:
        if not self.holding.is_reachable:
            return
        lock = taking.lock
        reenters = lock.name in self._reentrant() - taking.released
        for hold in sorted(self.holding.maybe):
            if hold.lock.name in taking.released:
                continue
            edge = LockEdge(hold.lock.name, lock.name, *route)
            if hold.lock.name != lock.name:
                if not reenters:
                    self.summary.edges.append(edge)
            elif not lock.owner or lock.owner != hold.lock.owner:
                self.summary.same_name.append(edge)
            elif not lock.is_recursive and hold in self.holding.surely:
                self.summary.edges.append(edge)  # the thread waits for itself
        if reenters and lock.name in self.holding.names:
            return
        passed_up = Acquisition(lock, self.holding.released | (taking.released - self.holding.names))
        known = self.summary.takes.get(passed_up)
        if known is None or len(route.via) < len(known.via):
            self.summary.takes[passed_up] = route

    def _reentrant(self) -> frozenset[str]:
        own = {hold.lock.name for hold in self.holding.surely if hold.lock.is_recursive}
        return (self.context.reentrant - self.holding.released) | own

    def call(self, node: Node, targets: Iterable[CppFunction], receiver: str, arguments: Sequence[Value]) -> Value:
        """Applies the summary of each function that the call may reach."""
        before = self.holding
        results, exits = [], []
        for target in sorted(targets, key=lambda function: function.position):
            self.holding = before
            results.append(self._call_one(node, target, receiver, arguments))
            exits.append(self.holding)
        for holding in exits:
            self.holding |= holding
        return joined(results)

    def _call_one(self, node: Node, target: CppFunction, receiver: str, arguments: Sequence[Value]) -> Value:
        identities = {THIS: receiver}
        bound = []
        for position, argument in enumerate(arguments):
            owners = {lock.owner for lock in argument.locks} or {argument.identity}
            identities[parameter_identity(position)] = owners.pop() if len(owners) == 1 else ""
            if argument.locks or argument.callbacks:
                inside = {lock.owner: parameter_identity(position) for lock in argument.locks}
                bound.append((position, Value(argument.type, argument.locks, argument.callbacks).renamed(inside)))
        context = CallContext(target, tuple(bound), self._reentrant())
        summary = self.program.summary(context, self.context)
        self.summary.calls[context] = self.summary.calls.get(context, self.holding) | self.holding
        step = f"{target.name} ({self.function.file}:{line_of(node)})"
        for (lock, released), route in summary.takes.items():
            self._take(Acquisition(renamed(lock, identities), released), route._replace(via=(step, *route.via)))
        for name in sorted(summary.releases):
            self.release(Value(locks=frozenset({Mutex(name, False, "")})))

        result = summary.result.renamed(identities)
        declared = self.index.type_of(target.returns)
        result = result if declared == UNKNOWN else result.typed(declared)
        guard = self.temporary_guard(node) if result.type.name in GUARDS else NO_GUARD
        for lock in summary.keeps:
            passed = (each.guard for each in arguments if any(lock.name == its.name for its in each.locks))
            self.holding = self.holding.with_lock(renamed(lock, identities), max([guard, *passed]))
        return Value(result.type, result.locks, result.callbacks, result.identity, result.place, guard)

    def temporary_guard(self, node: Node) -> Guard:
        return Guard(self.depth + 1, node.start_byte)


def parameter_identity(position: int) -> str:
    return f"parameter {position}"


def named_locks(name: str, holder: Type, owner: str) -> frozenset[Mutex]:
    """The lock that a member or variable of this type is, if it is one."""
    mutex = holder.core
    if mutex.name not in MUTEXES:
        return frozenset()
    is_single = holder == mutex or (holder.name in POINTERS - {"*"} and holder.pointee == mutex)
    return frozenset({Mutex(name, mutex.name in RECURSIVE_MUTEXES, owner if is_single else "")})


def joined(values: Sequence[Value]) -> Value:
    result = values[0] if values else NOTHING
    for value in values[1:]:
        result |= value
    return result


def excerpt(node: Node) -> str:
    code = " ".join(text(node).split())
    return code if len(code) <= _EXCERPT_LENGTH else f"{code[:_EXCERPT_LENGTH]}…"
