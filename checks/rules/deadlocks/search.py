"""Slices a deployment, asks z3 for a stuck state in each slice, and confirms it by a run.

A *question* names some models and the blockages to look for among them. Together the questions cover every hang: one
for each ring, one for each knot, and for the released limiter one over all callers and all users of contended pools.
Where those are many, a question about a few of them comes first, since it is quick and usually finds the same hang.
The answer is a hang (a run shows it), nothing (z3 proves that no stuck state exists), or a doubt (a stuck state that no
run reached, or a search that ran out).
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.spaced import Arrive
from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.confirm import confirmed, hang_at_random, hang_towards
from stallproof.checks.rules.deadlocks.outcomes import DeadlockKind, Doubt
from stallproof.checks.rules.deadlocks.stuck import Blockage, SolverGaveUp, StuckQuery, StuckState
from stallproof.spec.errors import LimitError
from stallproof.spec.properties import DEADLOCK_FREEDOM
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System

STATES_PER_BLOCKAGE = 6
SMALL_SLICE = 4  # models
MOST_HANGS = 3  # that are reported; the fix is checked against the others too


@dataclass(frozen=True)
class Hang:
    kind: DeadlockKind
    run: Run

    @property
    def callers(self) -> list[str]:
        """The models whose instances wait in a call for ever."""
        return list(dict.fromkeys(each.model for each in self.run.executions if each.end_ms is None))


@dataclass(frozen=True)
class _SliceQuestion:
    kind: DeadlockKind
    names: Sequence[str]
    blockages: tuple[Blockage, ...]
    preview_of: Sequence[str] = ()  # set for a quick look at some of these models, before all of them are asked about


def can_get_stuck(system: System, behaviour: Behaviour) -> bool:
    """False is a proof, for any traffic, that no resource and no attempt keeps a caller waiting for ever."""
    try:
        return any(
            StuckQuery(system, question.names, behaviour, blockage).exists()
            for question in _questions(system, behaviour)
            for blockage in question.blockages
        )
    except SolverGaveUp:
        return True


def ring_hang(system: System, behaviour: Behaviour, ring: Sequence[str]) -> Hang | Doubt | None:
    """With no timeout on the way round, one request uses up the instances. With one, it may take many, or none may."""
    if not any(slices.rejects_calls(system.models[name], behaviour) for name in ring):
        with suppress(LimitError):
            if run := confirmed(slices.slice_of(system, ring, system.totals()), behaviour, [Arrive(0, ring[0], 1)]):
                return Hang(DeadlockKind.RING, run)
    return _answer(system, behaviour, _SliceQuestion(DeadlockKind.RING, ring, (Blockage.RING,)))


def find_hangs(system: System, behaviour: Behaviour) -> tuple[list[Hang], list[Doubt]]:
    """After a resource deadlock it looks again without that knot's callers. The limiter's one heap is one cause."""
    hangs: list[Hang] = []
    doubts: list[Doubt] = []
    questions = _questions(system, behaviour)
    while len(hangs) < MOST_HANGS and (question := next(questions, None)):
        answer = _answer(system, behaviour, question)
        if isinstance(answer, Hang):
            hangs.append(answer)
            if answer.kind == DeadlockKind.LIMITER:
                break
            system = slices.without(
                system, [name for name in question.preview_of or question.names if system.calls.get(name)]
            )
            questions, doubts = _questions(system, behaviour), []
        elif answer and not question.preview_of:
            doubts.append(answer)
    return hangs, doubts


def _questions(system: System, behaviour: Behaviour) -> Iterator[_SliceQuestion]:
    if not system.server.limiter_on or not any(system.calls.values()) or not (pools := slices.contended(system)):
        return
    for knot, shortest_cycle in slices.knots(system):
        if len(knot) > max(SMALL_SLICE, 2 * len(shortest_cycle)):
            yield _SliceQuestion(DeadlockKind.RESOURCES, shortest_cycle, (Blockage.HOLD_AND_WAIT,), knot)
        yield _SliceQuestion(DeadlockKind.RESOURCES, knot, (Blockage.HOLD_AND_WAIT,))
    if Patch.GREEDY_ALLOCATION in behaviour.patches:
        return
    # The released limiter's one heap couples every caller to every contended pool, so no slice by the graph is sound.
    users = set(chain.from_iterable(pools.values()))
    callers = sorted((name for name, callees in system.calls.items() if callees), key=lambda name: name not in users)
    # Only a caller that holds a contended resource can keep the top of the heap from fitting for ever.
    blockages = (Blockage.HEAD_OF_LINE, Blockage.LOST_GRANT) if callers[0] in users else (Blockage.LOST_GRANT,)
    everyone = slices.with_callees(system, chain(callers, *pools.values()))
    if len(everyone) > 3 * SMALL_SLICE:
        pool = next((names for names in pools.values() if callers[0] in names), min(pools.values(), key=len))
        near = [*callers[:SMALL_SLICE], *pool[:SMALL_SLICE]]
        yield _SliceQuestion(
            DeadlockKind.LIMITER, slices.with_callees(system, near)[: 4 * SMALL_SLICE], blockages, everyone
        )
    yield _SliceQuestion(DeadlockKind.LIMITER, everyone, blockages)


def _answer(system: System, behaviour: Behaviour, question: _SliceQuestion) -> Hang | Doubt | None:
    try:
        return _search(system, behaviour, question)
    except (SolverGaveUp, LimitError) as reason:
        return Doubt(question.kind, tuple(question.names[:8]), f"the search for a hang ran out: {reason}")


def _search(system: System, behaviour: Behaviour, question: _SliceQuestion) -> Hang | Doubt | None:
    totals = system.totals()
    unconfirmed: list[StuckState] = []
    for blockage in question.blockages:
        for state in islice(StuckQuery(system, question.names, behaviour, blockage).states(), STATES_PER_BLOCKAGE):
            sliced = slices.slice_of(system, state.models, totals)
            if (beats := hang_towards(sliced, behaviour, state)) and (run := confirmed(sliced, behaviour, beats)):
                return _named_after_cure(run, question)
            unconfirmed.append(state)
    if not unconfirmed:
        return None
    sliced = slices.slice_of(system, chain.from_iterable(state.models for state in unconfirmed), totals)
    if (beats := hang_at_random(sliced, behaviour)) and (run := confirmed(sliced, behaviour, beats)):
        return _named_after_cure(run, question)
    models = unconfirmed[0].models
    reason = f"{', '.join(models)} have a stuck state that no run reached, though nothing rules it out"
    return Doubt(question.kind, tuple(models), reason)


def _named_after_cure(run: Run, question: _SliceQuestion) -> Hang:
    """A deadlock is named after its cure: it is the limiter's only if the same traffic ends under greedy allocation."""
    greedy = replace(run.scenario, behaviour=run.scenario.behaviour.plus(Patch.GREEDY_ALLOCATION))
    if not simulate(greedy).violation(DEADLOCK_FREEDOM.id):
        return Hang(DeadlockKind.LIMITER, run)
    return Hang(DeadlockKind.RING if question.kind == DeadlockKind.RING else DeadlockKind.RESOURCES, run)
