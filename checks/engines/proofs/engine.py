"""The z3 engine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from stallproof.checks.engines.explorer.shortest import quick_counterexample
from stallproof.checks.engines.proofs import allocation, counts
from stallproof.checks.engines.proofs.theorem import ProofStatus, Theorem, prove
from stallproof.checks.engines.task import OUT_OF_TIME, Task, VerifyOptions
from stallproof.spec.properties import CONSUMER_COUNT, NO_STALLED_INSTANCE, RESOURCE_SAFETY
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict
from stallproof.spec.triton.behaviour import Behaviour, Patch


def theorems_by_property(behaviour: Behaviour) -> dict[str, list[Theorem]]:
    theorems = {
        CONSUMER_COUNT.id: [counts.exact_counts(behaviour)],
        NO_STALLED_INSTANCE.id: [allocation.keeps_priority(behaviour)],
        RESOURCE_SAFETY.id: [allocation.resource_safety(behaviour)],
    }
    if Patch.FAIR_ALLOCATION in behaviour.patches:
        theorems[RESOURCE_SAFETY.id].append(allocation.headroom_stays_free(behaviour))
    return theorems


def tasks(options: VerifyOptions) -> Iterator[Task]:
    """None for a user's allocator: the proofs read only the code in `impl/`."""
    for name, theorems in theorems_by_property(options.behaviour).items() if options.allocator is None else ():
        each, work = tuple(theorem.about for theorem in theorems), partial(_prove, name)
        yield Task(Engine.Z3, Subject.IMPLEMENTATION, "; ".join(each), options.among([name]), options, work, each)


def _prove(name: str, task: Task) -> list[Result]:
    """A state that breaks an induction may be out of reach, and a hypothesis may be false. So every verdict is held
    to a short search of the running scheduler.
    """
    theorems = theorems_by_property(task.options.behaviour)[name]
    proofs = []
    for theorem in theorems:
        proofs.append(last := prove(theorem, task.options.deadline))
        if last.status is not ProofStatus.PROVED:
            break

    def result(verdict: Verdict, detail: str) -> Result:
        obligations = tuple(each for proof in proofs for each in proof.obligations)
        return replace(task.result(name, verdict, detail), obligations=obligations)

    if not task.options.out_of_time and (run := quick_counterexample(task.options, name)):
        detail = last.detail
        if last.status is ProofStatus.PROVED:
            detail = "Each step is proved, but a run breaks a hypothesis about the code that calls them."
        return [replace(result(Verdict.VIOLATED, detail), counterexample=run)]
    if task.options.out_of_time:
        return [result(Verdict.UNKNOWN, f"It was not finished, as {OUT_OF_TIME}.")]
    if last.status is ProofStatus.REFUTED:
        return [result(Verdict.UNKNOWN, f"{last.detail} No short run breaks the property that way.")]
    if last.status is ProofStatus.UNKNOWN:
        return [result(Verdict.UNKNOWN, last.detail)]
    hypotheses = dict.fromkeys(each for proof in proofs for each in proof.hypotheses)
    situations = dict.fromkeys(str(each) for theorem in theorems for each in theorem.situations)
    proved = result(Verdict.PROVED, "; ".join(proof.detail for proof in proofs))
    return [replace(proved, assumptions=tuple(hypotheses), reached=tuple(situations))]
