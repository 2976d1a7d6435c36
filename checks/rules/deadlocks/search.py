"""Slices a deployment, asks z3 for a stuck state in each slice, and confirms it by a run.

A *question* names some models and the blockages to look for among them. Together the questions cover every hang: one
for each ring, one for each knot, and for the released limiter one over all callers and all users of contended pools.
Where those are many, a question about a few of them comes first, since it is quick and usually finds the same hang.
The answer is a hang (a run shows it), nothing (z3 proves that no stuck state exists), or a doubt (a stuck state that no
run reached, or a search that ran out).
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.spaced import Arrive
from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.confirm import WORK_PER_STATE, confirmed, hang_at_random, hang_towards
from stallproof.checks.rules.deadlocks.fair import can_get_stuck_when_fair
from stallproof.checks.rules.deadlocks.outcomes import Deadlock, DeadlockKind, Doubt, has_one_queue
from stallproof.checks.rules.deadlocks.stuck import FEW_GROUPS, Blockage, SolverGaveUp, StuckQuery, StuckState
from stallproof.checks.rules.subsystems import flattened, slice_of, with_callees
from stallproof.checks.rules.words import some
from stallproof.spec.errors import LimitError
from stallproof.spec.properties import DEADLOCK_FREEDOM
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System

log = logging.getLogger(__name__)

STATES_PER_BLOCKAGE = 6
SMALL_SLICE = 4  # models
MANY_GROUPS = 24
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
    if Patch.FAIR_ALLOCATION in behaviour.patches:
        return can_get_stuck_when_fair(system)
    flat = flattened(system)
    try:
        return any(
            StuckQuery(flat, question.names, behaviour, blockage).exists()
            for question in _questions(flat, behaviour)
            for blockage in question.blockages
        )
    except SolverGaveUp:
        return True


class HangSearch:
    def __init__(self, behaviour: Behaviour, known: Sequence[Deadlock]) -> None:
        self.behaviour = behaviour
        self.known = known  # the faults that the same deployment has on fewer GPUs

    def ring_hang(self, system: System, ring: Sequence[str]) -> Hang | Doubt | None:
        """With no timeout on the way round, one request uses up the instances. With one, it may take many."""
        if not any(slices.rejects_calls(system.models[name], self.behaviour) for name in ring):
            sliced = slice_of(system, ring, system.totals())
            in_a_sequence = sliced.takes_sequences(ring[0])
            with suppress(LimitError):
                request = Arrive(0, ring[0], 1, sequence=int(in_a_sequence), start=in_a_sequence)
                if run := confirmed(sliced, self.behaviour, [request], shorten=False):
                    return Hang(DeadlockKind.RING, run)
        return self._answer(system, _SliceQuestion(DeadlockKind.RING, ring, (Blockage.RING,)))

    def hangs(self, system: System) -> tuple[list[Hang], list[Doubt]]:
        """After a resource deadlock it looks again without that knot's callers. The limiter's one heap is one cause."""
        hangs: list[Hang] = []
        doubts: list[Doubt] = []
        questions = _questions(flattened(system), self.behaviour)
        while len(hangs) < MOST_HANGS and (question := next(questions, None)):
            if question.kind is DeadlockKind.LIMITER and (again := self._same_hang_again(system, question)):
                return ([*hangs, again], doubts) if isinstance(again, Hang) else (hangs, [*doubts, again])
            answer = self._answer(system, question)
            if isinstance(answer, Hang):
                hangs.append(answer)
                if answer.kind is DeadlockKind.LIMITER:
                    break
                callers = [name for name in question.preview_of or question.names if system.calls.get(name)]
                system = slices.without(system, callers)
                questions, doubts = _questions(flattened(system), self.behaviour), []
            elif answer and not question.preview_of:
                doubts.append(answer)
        return hangs, doubts

    def _same_hang_again(self, system: System, question: _SliceQuestion) -> Hang | Doubt | None:
        """In a large slice, asks only whether the models of a known hang still hang with more GPUs."""
        earlier = next((fault for fault in self.known if fault.kind is DeadlockKind.LIMITER), None)
        if earlier is None or _groups(system, question.preview_of or question.names) <= MANY_GROUPS:
            return None
        flat = flattened(system)
        names = with_callees(
            flat, (name for name in earlier.counterexample.scenario.system.models if name in flat.models)
        )
        answer = self._answer(system, replace(question, names=names, preview_of=()))
        return answer or Doubt(
            question.kind, earlier.models, "the hang that fewer GPUs have was not looked for further"
        )

    def _answer(self, system: System, question: _SliceQuestion) -> Hang | Doubt | None:
        try:
            return self._search(system, question)
        except (SolverGaveUp, LimitError) as reason:
            return Doubt(question.kind, tuple(question.names[:8]), f"the search for a hang ran out: {reason}")

    def _search(self, system: System, question: _SliceQuestion) -> Hang | Doubt | None:
        behaviour, totals = self.behaviour, system.totals()
        is_known = any(fault.is_like(Doubt(question.kind, tuple(question.names), "")) for fault in self.known)
        unconfirmed: list[StuckState] = []
        for state in _stuck_states(flattened(system), behaviour, question, most=1 if is_known else STATES_PER_BLOCKAGE):
            sliced = slice_of(system, state.models, totals)
            beats = hang_towards(sliced, behaviour, state, work=0 if is_known else WORK_PER_STATE)
            if beats and (run := confirmed(sliced, behaviour, beats, shorten=not is_known)):
                return _named_after_cure(run, question)
            unconfirmed.append(state)
        if not unconfirmed:
            return None
        sliced = slice_of(system, chain.from_iterable(state.models for state in unconfirmed), totals)
        beats = None if is_known or question.preview_of else hang_at_random(sliced, behaviour)
        if beats and (run := confirmed(sliced, behaviour, beats)):
            return _named_after_cure(run, question)
        models = unconfirmed[0].models
        reason = f"{', '.join(models)} have a stuck state that no run reached, though nothing rules it out"
        return Doubt(question.kind, tuple(models), reason)


def _groups(system: System, names: Sequence[str]) -> int:
    return sum(len(set(system.models[name].instances)) for name in names)


def _stuck_states(flat: System, behaviour: Behaviour, question: _SliceQuestion, most: int) -> Iterator[StuckState]:
    """Among many groups, most states are out of any traffic's reach, so one that is within it comes first."""
    log.info("searching for a deadlock among %s", some(question.names))
    for blockage in question.blockages:
        if blockage is Blockage.LOST_GRANT and _groups(flat, question.names) > FEW_GROUPS:
            layered = StuckQuery(flat, question.names, behaviour, blockage)
            layered.keep_to_layers()
            yield from islice(layered.states(), 1)
        yield from islice(StuckQuery(flat, question.names, behaviour, blockage).states(), most)


def _questions(system: System, behaviour: Behaviour) -> Iterator[_SliceQuestion]:
    if not system.server.limiter_on or not any(system.calls.values()) or not (pools := slices.contended(system)):
        return
    for knot, shortest_cycle in slices.knots(system):
        if len(knot) > max(SMALL_SLICE, 2 * len(shortest_cycle)):
            yield _SliceQuestion(DeadlockKind.RESOURCES, shortest_cycle, (Blockage.HOLD_AND_WAIT,), knot)
        yield _SliceQuestion(DeadlockKind.RESOURCES, knot, (Blockage.HOLD_AND_WAIT,))
    if not has_one_queue(behaviour.patches):
        return
    # The released limiter's one heap couples every caller to every contended pool, so no slice by the graph is sound.
    users = set(chain.from_iterable(pools.values()))
    callers = sorted((name for name, callees in system.calls.items() if callees), key=lambda name: name not in users)
    # Only a caller that holds a contended resource can keep the top of the heap from fitting for ever.
    blockages = (Blockage.HEAD_OF_LINE, Blockage.LOST_GRANT) if callers[0] in users else (Blockage.LOST_GRANT,)
    everyone = with_callees(system, chain(callers, *pools.values()))
    if len(everyone) > 3 * SMALL_SLICE:
        pool = next((names for names in pools.values() if callers[0] in names), min(pools.values(), key=len))
        near = [*callers[:SMALL_SLICE], *pool[:SMALL_SLICE]]
        yield _SliceQuestion(DeadlockKind.LIMITER, with_callees(system, near)[: 4 * SMALL_SLICE], blockages, everyone)
    yield _SliceQuestion(DeadlockKind.LIMITER, everyone, blockages)


def _named_after_cure(run: Run, question: _SliceQuestion) -> Hang:
    """A deadlock is named after its cure: it is the limiter's only if the same traffic ends under greedy allocation."""
    greedy = replace(run.scenario, behaviour=run.scenario.behaviour.plus(Patch.GREEDY_ALLOCATION))
    if not simulate(greedy).violation(DEADLOCK_FREEDOM.id):
        return Hang(DeadlockKind.LIMITER, run)
    return Hang(DeadlockKind.RING if question.kind == DeadlockKind.RING else DeadlockKind.RESOURCES, run)
