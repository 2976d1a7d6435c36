"""Loops of any length, by induction.

A loop's *invariant* holds before each pass. It must hold at the start. The body then runs once, on any member that has
not been visited and from any state that meets the invariant, and must restore it. After the loop the invariant is all
that is known.

Many loops treat each member alone, as in `used[pool] += count`. Their invariant is worked out from a rehearsal of the
body: each visited member has had the body's effect, and got through it. The others take the theorem's invariant.
Either way it is checked, so a wrong one costs a proof and never makes one.
"""

from collections.abc import Callable

import z3

from stallproof.checks.engines.proofs.symbolic.execution import Lookup, SymbolicRun, TrialWrites
from stallproof.checks.engines.proofs.symbolic.logic import (
    Term,
    Unsupported,
    all_of,
    any_of,
    choose,
    implies,
    negated,
    replaced,
)
from stallproof.checks.engines.proofs.symbolic.values import Members
from stallproof.checks.engines.proofs.symbolic.world import LoopInvariant, World

NO_SORT = "pass"  # of what a loop visits, where that is not known


def run_loop(world: World, source: str, members: Members | None, one_pass: Callable[[Term, bool], None]) -> Term:
    """Returns the guard under which the loop runs out of members.

    `one_pass` runs the body on a member, and leaves the guard of the paths that go round again. Its second argument
    says that it is only a rehearsal.
    """
    execution = world.execution
    sort = members.sort if members else NO_SORT
    item = execution.arbitrary(sort)
    with execution.rehearsal() as rehearsal:
        one_pass(item, True)
        gets_through = execution.guard
    if members and members.table in rehearsal.written:
        raise Unsupported("a loop that changes the collection that it goes through")
    pointwise = members and rehearsal.exact and all(table.sorts[:-1] == (sort,) for table in rehearsal.written)
    if pointwise:
        invariant = _pointwise_invariant(execution, sort, item, rehearsal, gets_through)
    else:
        invariant = world.loop_invariant(members) if rehearsal.written else lambda _: True
        execution.require(f"at the start of {source}, {world.claim}", invariant(lambda _: False))
    visited = execution.function("visited", sort, "bool")
    for table in rehearsal.written:
        table.forget()
    execution.know(invariant(visited))
    at_head, goes_on = execution.guard, execution.arbitrary("bool")
    execution.guard = all_of(at_head, goes_on)
    if members:
        execution.know(members.has(item), z3.Not(visited(item)))
        if before := members.before:
            execution.know(
                execution.every(sort, lambda x: implies(all_of(members.has(x), before(x, item)), visited(x)))
            )
    one_pass(item, False)
    claim = "it treats each member alike" if pointwise else world.claim
    execution.require(f"after each pass of {source}, {claim}", invariant(lambda x: any_of(visited(x), x == item)))
    execution.guard = all_of(at_head, negated(goes_on))
    if members:
        execution.know(execution.every(sort, lambda x: visited(x) == members.has(x)))
    return execution.guard


def _pointwise_invariant(
    execution: SymbolicRun, sort: str, item: Term, rehearsal: TrialWrites, gets_through: Term
) -> LoopInvariant:
    """With nothing visited it says that the tables are as they are, so it holds at the start."""
    changes = [(table, table.now(), after(item)) for table, after in rehearsal.written.items()]

    def holds_of(member: Term, visited: Lookup) -> Term:
        values = (
            table(member) == choose(visited(member), replaced(after, item, member), before(member))
            for table, before, after in changes
        )
        return all_of(*values, implies(visited(member), replaced(gets_through, item, member)))

    return lambda visited: execution.every(sort, lambda member: holds_of(member, visited))
