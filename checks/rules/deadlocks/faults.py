"""Turns a deployment's rings and hangs into findings in the user's terms."""

from collections.abc import Sequence
from dataclasses import replace

from stallproof.checks.rules.deadlocks import slices
from stallproof.checks.rules.deadlocks.cures import closing_calls
from stallproof.checks.rules.deadlocks.fair import fair_analysis
from stallproof.checks.rules.deadlocks.outcomes import RESOURCES_FIELD, Analysis, Deadlock, DeadlockKind, Doubt
from stallproof.checks.rules.deadlocks.search import Hang, HangSearch
from stallproof.checks.rules.words import some
from stallproof.spec.results.run import Run, WaitCause
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System


def analyse(system: System, behaviour: Behaviour, known: Sequence[Deadlock]) -> Analysis:
    search = HangSearch(behaviour, known)
    answers = [(ring, answer) for ring in slices.rings(system) if (answer := search.ring_hang(system, ring))]
    hung = [(ring, answer) for ring, answer in answers if isinstance(answer, Hang) and answer.kind is DeadlockKind.RING]
    ring_faults = [_ring_fault(system, ring, hang) for ring, hang in hung]
    ring_doubts = [answer for _, answer in answers if isinstance(answer, Doubt)]
    rest = slices.without(system, sorted(name for ring, _ in hung for name in ring))
    if Patch.FAIR_ALLOCATION in behaviour.patches:
        fair = fair_analysis(rest, behaviour)
        return Analysis((*ring_faults, *fair.faults), (*ring_doubts, *fair.doubts))
    hangs, doubts = search.hangs(rest)
    # Traffic that was meant for a ring may have hung on the limiter instead.
    hangs = hangs or [each for _, each in answers if isinstance(each, Hang) and each.kind is not DeadlockKind.RING][:1]
    return Analysis((*ring_faults, *map(_resource_fault, hangs)), (*ring_doubts, *doubts))


def _described(run: Run, message: str) -> Run:
    return replace(run, scenario=replace(run.scenario, about=message.partition("\n")[0]))


def _ring_fault(system: System, ring: list[str], hang: Hang) -> Deadlock:
    closing, callee = closing_calls(system, ring)[0]
    models = (closing, *(name for name in ring if name != closing))
    who = f"{closing} calls itself" if len(ring) == 1 else f"{some(ring)} call each other in a ring"
    through = f", through {callee}" if system.models[callee].ensemble else ""
    if any(system.models[name].sequences for name in ring):
        why = "a call that stays in its sequence waits for the caller's own instance, however many others there are"
    else:
        why = "nested or concurrent calls use up the instances"
    message = (
        f"{who}{through}, and can hang for good with every instance waiting.\n"
        f"A caller keeps its instance until the answer comes, so {why}."
    )
    return Deadlock(DeadlockKind.RING, models, None, message, _described(hang.run, message))


def _short_of(hang: Hang) -> list[str]:
    """The resources that a stuck instance waits for, or else those that first kept one staged."""
    run = hang.run
    if waited_for := {wait.resource for wait in run.waits if wait.resource}:
        return sorted(waited_for)
    first = next((step.staged[0].rpartition("/")[0] for step in run.trace if step.staged), None)
    return sorted(
        {name for (name, _), users in slices.contended(run.scenario.system).items() if first in (None, *users)}
    )


def _resource_fault(hang: Hang) -> Deadlock:
    system, callers = hang.run.scenario.system, hang.callers
    unanswered = [each for each in hang.run.log if each.answered_ms is None and not system.models[each.model].ensemble]
    sent = {request.id for request in hang.run.scenario.requests}
    called = list(dict.fromkeys(each.model for each in unanswered if each.id not in sent))
    callees = [name for name in called if name not in callers] or called
    short_of = _short_of(hang)
    sharing = (users for (name, _), users in slices.contended(system).items() if name in short_of)
    contenders = list(dict.fromkeys(name for users in sharing for name in users))
    resources = some(short_of or ["a resource"])
    opening = f"{some(callers)} can hang for good in a call to {some(callees)}"
    if hang.kind is DeadlockKind.RESOURCES:
        message = (
            f"{opening}, over {resources}.\n"
            "A caller keeps its resources until the answer comes, and its callee needs them."
        )
    elif not any(wait.cause is WaitCause.NO_ATTEMPT for wait in hang.run.waits):
        message = (
            f"{opening}, behind the head of the rate limiter's queue.\n"
            f"The limiter looks only at the first instance in its queue. That one needs {resources}, which a caller "
            "holds, so the callee behind it never runs."
        )
    else:
        verb = "waits" if len(contenders) == 1 else "wait"
        bystanders = "" if set(contenders) & {*callers, *callees} else ", which the hung models do not even need"
        message = (
            f"{opening}, for want of a grant from the rate limiter.\n"
            f"Instances pile up in the limiter's queue while {some(contenders)} {verb} for {resources}{bystanders}. "
            "Each that ends lets just one more start. Once all that run are callers, none ends, and so their callees "
            "never start."
        )
    models = tuple(dict.fromkeys((*callers, *callees, *contenders)))
    setting = RESOURCES_FIELD if callers[0] in contenders else None
    return Deadlock(hang.kind, models, setting, message, _described(hang.run, message), tuple(short_of))
