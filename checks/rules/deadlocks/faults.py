"""Turns a deployment's rings and hangs into findings in the user's terms."""

from dataclasses import replace

from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.cures import closing_calls, listed, resource_fix, ring_fixes
from stallproof.checks.rules.deadlocks.outcomes import Analysis, Deadlock, DeadlockKind, Doubt
from stallproof.checks.rules.deadlocks.search import Hang, find_hangs, ring_hang
from stallproof.spec.results.run import Run, WaitCause
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import System

RESOURCES = "instance_group.rate_limiter.resources"


def analyse(system: System, behaviour: Behaviour) -> Analysis:
    answers = [(ring, answer) for ring in slices.rings(system) if (answer := ring_hang(system, behaviour, ring))]
    hung = [(ring, answer) for ring, answer in answers if isinstance(answer, Hang) and answer.kind == DeadlockKind.RING]
    fixes = ring_fixes(system, behaviour, [ring for ring, _ in hung]) if hung else []
    faults = [_ring_fault(system, ring, hang, fix) for (ring, hang), fix in zip(hung, fixes, strict=True)]
    in_hung_rings = {name for ring, _ in hung for name in ring}
    hangs, doubts = find_hangs(slices.without(system, sorted(in_hung_rings)), behaviour)
    # Traffic that was meant for a ring may have hung on the limiter instead.
    hangs = hangs or [each for _, each in answers if isinstance(each, Hang) and each.kind != DeadlockKind.RING][:1]
    if hangs:
        # A ring has its own fix. These must cure all the rest, the ring's other callers and resources included.
        calls = {name: callees for name, callees in system.calls.items() if name not in in_hung_rings}
        fix = resource_fix(
            replace(system, calls=calls), behaviour, {name for hang in hangs for name in _short_of(hang)}
        )
        faults += (_fault(hang, fix) for hang in hangs)
    return Analysis(tuple(faults), (*(answer for _, answer in answers if isinstance(answer, Doubt)), *doubts))


def _described(run: Run, message: str) -> Run:
    return replace(run, scenario=replace(run.scenario, about=message.partition("\n")[0]))


def _ring_fault(system: System, ring: list[str], hang: Hang, fix: str) -> Deadlock:
    closing = closing_calls(system, ring)[0][0]
    models = (closing, *(name for name in ring if name != closing))
    who = f"{closing} calls itself" if len(ring) == 1 else f"{listed(ring)} call each other in a ring"
    message = (
        f"{who}, and can hang for good with every instance waiting.\n"
        "A caller keeps its instance until the answer comes, so nested or concurrent calls use up the instances."
    )
    return Deadlock(DeadlockKind.RING, models, None, message, fix, _described(hang.run, message))


def _short_of(hang: Hang) -> list[str]:
    """The resources that a stuck instance waits for, or else those that first kept one staged."""
    run = hang.run
    if waited_for := {wait.resource for wait in run.waits if wait.resource}:
        return sorted(waited_for)
    first = next((step.staged[0].rpartition("/")[0] for step in run.trace if step.staged), None)
    return sorted(
        {name for (name, _), users in slices.contended(run.scenario.system).items() if first in (None, *users)}
    )


def _fault(hang: Hang, fix: str) -> Deadlock:
    system, callers = hang.run.scenario.system, hang.callers
    unanswered = [each for each in hang.run.log if each.answered_ms is None]
    sent = {request.id for request in hang.run.scenario.requests}
    called = list(dict.fromkeys(each.model for each in unanswered if each.id not in sent))
    callees = [name for name in called if name not in callers] or called
    short_of = _short_of(hang)
    sharing = (users for (name, _), users in slices.contended(system).items() if name in short_of)
    contenders = list(dict.fromkeys(name for users in sharing for name in users))
    resources = listed(short_of or ["a resource"])
    opening = f"{listed(callers)} can hang for good in a call to {listed(callees)}"
    if hang.kind == DeadlockKind.RESOURCES:
        message = (
            f"{opening}, over {resources}.\n"
            "A caller keeps its resources until the answer comes, and its callee needs them. No allocator cures that."
        )
    elif not any(wait.cause is WaitCause.NO_ATTEMPT for wait in hang.run.waits):
        message = (
            f"{opening}, behind the head of the rate limiter's queue.\n"
            f"The limiter looks only at its best staged instance. That one needs {resources}, which a caller holds."
        )
    else:
        wait = "waits" if len(contenders) == 1 else "wait"
        aside = "" if set(contenders) & {*callers, *callees} else ", which the hung models do not even need"
        message = (
            f"{opening}, for want of a grant from the rate limiter.\n"
            f"Instances pile up while {listed(contenders)} {wait} for {resources}{aside}. Each release grants only "
            "one, and once a caller has the last grant, nothing prompts another."
        )
    models = tuple(dict.fromkeys((*callers, *callees, *contenders)))
    setting = RESOURCES if callers[0] in contenders else None
    return Deadlock(hang.kind, models, setting, message, fix, _described(hang.run, message))
