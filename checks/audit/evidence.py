"""Turns what an engine found into a ruling on a claim."""

from math import inf

from stallproof.checks.engines.explorer.benches import Bench
from stallproof.checks.engines.explorer.implementation import task_for
from stallproof.checks.engines.proofs.theorem import ProofStatus, Theorem, prove
from stallproof.checks.engines.run import combined, run_task
from stallproof.checks.engines.task import VerifyOptions
from stallproof.spec.properties import Property
from stallproof.spec.results.verdicts import Evidence, Result, Ruling, Verdict
from stallproof.spec.triton.behaviour import Behaviour


def ruling(true: bool) -> Ruling:
    return Ruling.HOLDS if true else Ruling.REFUTED


def explore(bench: Bench, checked: Property, behaviour: Behaviour) -> Result:
    return run_task(task_for(bench, VerifyOptions(behaviour, (checked.id,))))[0]


def by_search(bench: Bench, checked: Property, behaviour: Behaviour, *, claims_violation: bool) -> Evidence:
    (result,) = combined([explore(bench, checked, behaviour)])
    if result.verdict is Verdict.UNKNOWN:
        return Evidence(Ruling.UNDECIDED, f"Explorer, on {result.bound}. {result.detail}")
    if result.verdict is Verdict.VIOLATED:
        summary = f"The explorer found a run in which {result.detail}. It searched this system: {result.bound}."
        return Evidence(ruling(claims_violation), summary, counterexample=result.counterexample)
    summary = (
        f"The explorer exhausted {result.detail}, and {checked.id} holds. It searched this system: {result.bound}."
    )
    return Evidence(ruling(not claims_violation), summary, result.assumptions)


def by_proof(theorems: list[Theorem], bench: Bench, checked: Property, behaviour: Behaviour) -> Evidence:
    """The search supplies the counterexample if there is one, and checks the proofs' hypotheses."""
    searched = by_search(bench, checked, behaviour, claims_violation=False)
    if searched.ruling is not Ruling.HOLDS:
        return searched
    proofs = [prove(theorem, inf) for theorem in theorems]
    for proof in proofs:
        if proof.status is not ProofStatus.PROVED:
            return Evidence(Ruling.UNDECIDED, proof.detail)
    proved = (f"{theorem.about} ({proof.detail})" for theorem, proof in zip(theorems, proofs, strict=True))
    assumptions = dict.fromkeys(each for proof in proofs for each in proof.hypotheses)
    return Evidence(Ruling.HOLDS, f"Proved by z3 on the implementation: {'; '.join(proved)}.", tuple(assumptions))
