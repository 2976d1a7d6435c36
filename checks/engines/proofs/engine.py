"""The z3 engine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from stallproof.checks.engines.explorer.shortest import quick_counterexample
from stallproof.checks.engines.proofs import allocation, counts
from stallproof.checks.engines.proofs.theorem import Status, prove
from stallproof.checks.engines.task import OUT_OF_TIME, Task, VerifyOptions
from stallproof.spec.properties import CONSUMER_COUNT, NO_STALLED_INSTANCE, RESOURCE_SAFETY
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict

THEOREMS = {
    CONSUMER_COUNT.id: (counts.shared_queue, counts.bound_queues),
    NO_STALLED_INSTANCE.id: (allocation.no_stalled_instance, allocation.keeps_priority),
    RESOURCE_SAFETY.id: (allocation.resource_safety,),
}


def tasks(options: VerifyOptions) -> Iterator[Task]:
    """None for a user's allocator: a proof needs an invariant that is written for the loop."""
    for name, theorems in THEOREMS.items() if options.allocator is None else ():
        each, work = tuple(theorem(options.behaviour).about for theorem in theorems), partial(_prove, name)
        yield Task(Engine.Z3, Subject.IMPLEMENTATION, "; ".join(each), options.among([name]), options, work, each)


def _prove(name: str, task: Task) -> list[Result]:
    """A state that breaks an induction may be unreachable, and what a proof takes on trust may be false. So both
    verdicts are held to a short search of the running scheduler.
    """
    theorems = [theorem(task.options.behaviour) for theorem in THEOREMS[name]]
    proofs = [prove(theorem, task.options.deadline) for theorem in theorems]
    refuted = next((proof for proof in proofs if proof.status is Status.REFUTED), None)
    unknown = next((proof for proof in proofs if proof.status is Status.UNKNOWN), None)
    if (refuted or not unknown) and (run := quick_counterexample(task.options, name)):
        detail = refuted.detail if refuted else "The proved steps hold, but a run breaks what the proof takes on trust."
        return [replace(task.result(name, Verdict.VIOLATED, detail), counterexample=run)]
    if task.options.out_of_time:
        return [task.result(name, Verdict.UNKNOWN, f"It was not finished, as {OUT_OF_TIME}.")]
    if refuted:
        return [task.result(name, Verdict.UNKNOWN, f"{refuted.detail} No short run breaks the property that way.")]
    if unknown:
        return [task.result(name, Verdict.UNKNOWN, unknown.detail)]
    result = task.result(name, Verdict.PROVED, "; ".join(proof.detail for proof in proofs))
    assumptions = dict.fromkeys(each for proof in proofs for each in proof.assumptions)
    situations = dict.fromkeys(str(each) for theorem in theorems for each in theorem.situations)
    return [replace(result, assumptions=tuple(assumptions), reached=tuple(situations))]
