"""Slices a deployment, asks z3 for a stuck state in each slice, and confirms it by a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from stallproof.checks.deadlocks import slices
from stallproof.checks.deadlocks.confirm import confirmed, hang_at_random, hang_towards
from stallproof.checks.deadlocks.stuck import Shape, SolverGaveUp, StuckState, stuck_states
from stallproof.impl.simulator import simulate
from stallproof.spec.behaviour import Behaviour, Patch
from stallproof.spec.config import System
from stallproof.spec.findings import Doubt
from stallproof.spec.properties import DEADLOCK_FREEDOM
from stallproof.spec.run import Run

RESOURCE_DEADLOCK = "resource-deadlock"
LIMITER_DEADLOCK = "limiter-deadlock"

STATES_PER_SHAPE = 6
SMALL_SLICE = 8  # models
MOST_HANGS = 5  # the fix is checked against all, reported or not.


@dataclass(frozen=True)
class Hang:
    rule: str
    run: Run

    @property
    def callers(self) -> list[str]:
        """The models whose instances wait in a call for ever."""
        return list(dict.fromkeys(each.model for each in self.run.executions if each.end_ms is None))


@dataclass(frozen=True)
class _Question:
    rule: str
    names: Sequence[str]
    shapes: tuple[Shape, ...]
    settles: bool = True  # False for a quick look at a part of a later question


def can_get_stuck(system: System, behaviour: Behaviour) -> bool:
    """False is a proof, for any traffic, that no resource and no attempt keeps a caller waiting for ever."""
    try:
        return any(
            next(stuck_states(system, question.names, behaviour, shape), None)
            for question in _questions(system, behaviour)
            for shape in question.shapes
        )
    except SolverGaveUp:
        return True


def find_hangs(system: System, behaviour: Behaviour) -> tuple[list[Hang], list[Doubt]]:
    """After each hang it looks again without those callers, so that one cause is reported once."""
    hangs: list[Hang] = []
    while len(hangs) < MOST_HANGS:
        doubts = []
        for question in _questions(system, behaviour):
            answer = _answer(system, behaviour, question)
            if isinstance(answer, Hang):
                hangs.append(answer)
                system = slices.without(system, {*answer.callers, *_sharers(system, answer)})
                break
            if answer and question.settles:
                doubts.append(answer)
        else:
            return hangs, doubts
    return hangs, []


def _sharers(system: System, hang: Hang) -> list[str]:
    """The models that contend for the same pools, where that contention is what hung it."""
    if hang.rule != LIMITER_DEADLOCK:
        return []
    pools = slices.contended(hang.run.scenario.system)
    names = {name for name, _ in pools}
    return [user for (name, _), users in slices.contended(system).items() if name in names for user in users]


def _questions(system: System, behaviour: Behaviour) -> Iterator[_Question]:
    if not system.server.limiter_on or not any(system.calls.values()) or not (pools := slices.contended(system)):
        return
    for knot in slices.knots(system):
        if len(knot) > SMALL_SLICE:
            near = slices.with_callees(system, [name for name in knot if system.calls.get(name)][:SMALL_SLICE])
            yield _Question(RESOURCE_DEADLOCK, near[: 4 * SMALL_SLICE], (Shape.HOLD_AND_WAIT,), settles=False)
        yield _Question(RESOURCE_DEADLOCK, knot, (Shape.HOLD_AND_WAIT,))
    if Patch.GREEDY_ALLOCATION in behaviour.patches:
        return
    # The released limiter's one heap couples every caller to every contended pool, so no slice by the graph is sound.
    shapes = (Shape.HEAD_OF_LINE, Shape.LOST_GRANT)
    callers = [name for name, callees in system.calls.items() if callees]
    everyone = slices.with_callees(system, chain(callers, *pools.values()))
    if len(everyone) > 3 * SMALL_SLICE:
        near = [*callers[:SMALL_SLICE], *min(pools.values(), key=len)[:SMALL_SLICE]]
        yield _Question(LIMITER_DEADLOCK, slices.with_callees(system, near)[: 4 * SMALL_SLICE], shapes, settles=False)
    yield _Question(LIMITER_DEADLOCK, everyone, shapes)


def _answer(system: System, behaviour: Behaviour, question: _Question) -> Hang | Doubt | None:
    totals = system.totals()
    unconfirmed: list[StuckState] = []
    try:
        for shape in question.shapes:
            for state in islice(stuck_states(system, question.names, behaviour, shape), STATES_PER_SHAPE):
                cast = slices.part(system, state.models, totals)
                if (beats := hang_towards(cast, behaviour, state)) and (run := confirmed(cast, behaviour, beats)):
                    return _named(run)
                unconfirmed.append(state)
    except SolverGaveUp as reason:
        return Doubt(
            question.rule, tuple(question.names[:SMALL_SLICE]), f"the search for a stuck state ran out: {reason}"
        )
    if not unconfirmed:
        return None
    cast = slices.part(system, chain.from_iterable(state.models for state in unconfirmed), totals)
    if (beats := hang_at_random(cast, behaviour)) and (run := confirmed(cast, behaviour, beats)):
        return _named(run)
    models = unconfirmed[0].models
    return Doubt(question.rule, tuple(models), f"{', '.join(models)} have a stuck state that no run reached")


def _named(run: Run) -> Hang:
    """A deadlock is named after its cure: it is the limiter's only if the same traffic ends under greedy allocation."""
    greedy = replace(run.scenario, behaviour=run.scenario.behaviour.plus(Patch.GREEDY_ALLOCATION))
    return Hang(RESOURCE_DEADLOCK if simulate(greedy).violation(DEADLOCK_FREEDOM.id) else LIMITER_DEADLOCK, run)
