"""Turns a deployment's rings and hangs into findings in the user's terms."""

from dataclasses import replace

from stallproof.checks.deadlocks import slices
from stallproof.checks.deadlocks.confirm import confirmed
from stallproof.checks.deadlocks.cures import closing_calls, listed, resource_fix, ring_fixes
from stallproof.checks.deadlocks.search import RESOURCE_DEADLOCK, Hang, find_hangs
from stallproof.checks.director import Arrive
from stallproof.spec.behaviour import Behaviour
from stallproof.spec.config import System
from stallproof.spec.findings import Analysis, Doubt, Fault
from stallproof.spec.run import Run

CALL_CYCLE = "call-cycle"
RESOURCES = "instance_group.rate_limiter.resources"


def analyse(system: System, behaviour: Behaviour) -> Analysis:
    rings = slices.rings(system, behaviour)
    fixes = ring_fixes(system, behaviour, rings) if rings else []
    answers = [_ring(system, behaviour, ring, fix) for ring, fix in zip(rings, fixes, strict=True)]
    faults = [answer for answer in answers if isinstance(answer, Fault)]
    hangs, doubts = find_hangs(slices.without(system, [name for ring in rings for name in ring]), behaviour)
    if hangs:
        # A ring has its own fix. These must cure all the rest, the ring's other callers and resources included.
        cut = {name for ring in rings for name in ring}
        opened = replace(system, calls={name: callees for name, callees in system.calls.items() if name not in cut})
        fix = resource_fix(opened, behaviour, {name for hang in hangs for name in _short_of(hang)})
        faults += (_fault(hang, fix) for hang in hangs)
    return Analysis(tuple(faults), (*(answer for answer in answers if isinstance(answer, Doubt)), *doubts))


def _described(run: Run, message: str) -> Run:
    return replace(run, scenario=replace(run.scenario, about=message.partition("\n")[0]))


def _ring(system: System, behaviour: Behaviour, ring: list[str], fix: str) -> Fault | Doubt:
    cast = slices.part(system, ring, system.totals())
    closing = closing_calls(system, ring)[0][0]
    models = (closing, *(name for name in ring if name != closing))
    runs = (confirmed(cast, behaviour, [Arrive(0, name, 1)]) for name in models[:8])
    if (run := next(filter(None, runs), None)) is None:
        return Doubt(CALL_CYCLE, models, f"{listed(ring)} call each other in a ring, and no run hung on it")
    who = f"{closing} calls itself" if len(ring) == 1 else f"{listed(ring)} call each other in a ring"
    message = (
        f"{who}, and can hang for good with every instance waiting.\n"
        "A caller keeps its instance until the answer comes, so nested or concurrent calls use up the instances."
    )
    return Fault(CALL_CYCLE, models, "", message, fix, _described(run, message))


def _short_of(hang: Hang) -> list[str]:
    """The resources that a stuck instance waits for, or else those that first kept one staged."""
    run = hang.run
    if waited_for := {wait.resource for wait in run.waits if wait.resource}:
        return sorted(waited_for)
    first = next((step.staged[0].rpartition("/")[0] for step in run.trace if step.staged), None)
    return sorted(
        {name for (name, _), users in slices.contended(run.scenario.system).items() if first in (None, *users)}
    )


def _fault(hang: Hang, fix: str) -> Fault:
    system, callers = hang.run.scenario.system, hang.callers
    unanswered = [each for each in hang.run.log if each.answered_ms is None]
    sent = {request.id for request in hang.run.scenario.requests}
    called = list(dict.fromkeys(each.model for each in unanswered if each.id not in sent))
    callees = [name for name in called if name not in callers] or called
    short_of = _short_of(hang)
    sharing = (users for (name, _), users in slices.contended(system).items() if name in short_of)
    contenders = list(dict.fromkeys(name for users in sharing for name in users))
    resources = listed(short_of)
    opening = f"{listed(callers)} can hang for good in a call to {listed(callees)}"
    if hang.rule == RESOURCE_DEADLOCK:
        message = (
            f"{opening}, over {resources}.\n"
            "A caller keeps its resources until the answer comes, and its callee needs them. No allocator cures that."
        )
    elif not any("prompt an attempt" in wait.reason for wait in hang.run.waits):
        message = (
            f"{opening}, behind the head of the rate limiter's queue.\n"
            f"The limiter looks only at its best staged instance. That one needs {resources}, which a caller holds."
        )
    else:
        bystander = not set(contenders) & {*callers, *callees}
        message = (
            f"{opening}, for want of a grant from the rate limiter.\n"
            f"Instances pile up while {listed(contenders)} wait{'s' * (len(contenders) == 1)} for {resources}"
            f"{', which the hung models do not even need' * bystander}. Each release grants only one, and once a "
            "caller has the last grant, nothing prompts another."
        )
    models = tuple(dict.fromkeys((*callers, *callees, *contenders)))
    setting = RESOURCES if callers[0] in contenders else ""
    return Fault(hang.rule, models, setting, message, fix, _described(hang.run, message))
