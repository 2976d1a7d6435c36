"""The mutation matrix: each engine catches every bug that breaks a property which the engine claims."""

from math import inf

import pytest

from stallproof.checks.engines.proofs.engine import theorems_by_property
from stallproof.checks.engines.proofs.theorem import ProofStatus, prove
from stallproof.checks.engines.run import plan, run_task
from stallproof.checks.engines.task import VerifyOptions
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Subject, Verdict
from tests.checks.engines.mutants import MUTANTS
from tests.support import ROOT


def tasks_for(mutant, engines=()):
    return plan([VerifyOptions(mutant.behaviour, (mutant.breaks,))], engines, [Subject.IMPLEMENTATION])


def claiming(mutant):
    return [engine for engine in Engine if tasks_for(mutant, [engine])]


CELLS = [
    pytest.param(mutant, engine, id=f"{mutant.name}-{engine}") for mutant in MUTANTS for engine in claiming(mutant)
]


@pytest.mark.parametrize(("mutant", "engine"), CELLS)
def test_the_engine_catches_the_bug(mutant, engine):
    with mutant.applied():
        results = (result for task in tasks_for(mutant, [engine]) for result in run_task(task))
        caught = next((result for result in results if result.verdict is Verdict.VIOLATED), None)
    assert caught
    assert caught.lock_graph.cycles if engine is Engine.LOCK_GRAPH else caught.counterexample.violation(mutant.breaks)


@pytest.mark.parametrize(
    "mutant", [m for m in MUTANTS if m.breaks in theorems_by_property(m.behaviour)], ids=lambda mutant: mutant.name
)
def test_the_proof_itself_fails_on_a_bug_in_the_code_that_it_runs(mutant):
    with mutant.applied():
        statuses = {prove(theorem, inf).status for theorem in theorems_by_property(mutant.behaviour)[mutant.breaks]}
    assert (ProofStatus.REFUTED in statuses) == mutant.in_proved_code


def test_every_property_has_a_mutant():
    assert {mutant.breaks for mutant in MUTANTS} == set(PROPERTIES)


def test_the_manual_shows_this_matrix():
    def cell(mutant, engine):
        if engine not in claiming(mutant):
            return ""
        return "run" if engine is Engine.Z3 and not mutant.in_proved_code else "yes"

    rows = [f"| {m.name} | `{m.breaks}` | {' | '.join(cell(m, engine) for engine in Engine)} |" for m in MUTANTS]
    table = "\n".join(rows).replace("  ", " ")
    assert table in (ROOT / "docs" / "internals" / "mutants.md").read_text(), (
        f"put this in docs/internals/mutants.md:\n{table}"
    )
