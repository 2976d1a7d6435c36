"""The mutation matrix: planted bugs, each of which the explorer or Hypothesis must find, and no proof may survive."""

from math import inf

import pytest

from stallproof.checks.engines.proofs.engine import theorems_by_property
from stallproof.checks.engines.proofs.theorem import ProofStatus, prove
from stallproof.checks.engines.run import plan, run_task
from stallproof.checks.engines.sampling import machines
from stallproof.checks.engines.task import VerifyOptions
from stallproof.impl.scheduler import Scheduler
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Subject, Verdict
from tests.checks.engines import mutants
from tests.checks.engines.mutants import BY_NAME, MUTANTS
from tests.support import ROOT, cli

pytestmark = pytest.mark.slow

WITH_LIMITER = (mutants.CALLERS, mutants.UNEQUAL, mutants.TWO_POOLS, mutants.RANKS, mutants.BEHIND_LIMITER)
QUICKER = (mutants.REJECTING, mutants.LEVELS)  # 3 requests show their bugs, in a sixth of the time
# The proofs are of single steps. These bugs break a hypothesis of theirs, so another engine must withdraw the proof.
BEYOND_THE_PROOFS = {"push without a claim"}


def each(selected):
    return pytest.mark.parametrize("mutant", [m for m in MUTANTS if selected(m)], ids=lambda mutant: mutant.name)


def result_on(mutant, engine, bound):
    tasks = plan(
        [VerifyOptions(mutant.behaviour, (mutant.breaks,), requests=3 if mutant.bench in QUICKER else None)],
        [engine],
        [Subject.IMPLEMENTATION],
    )
    with mutant.applied():
        (result,) = run_task(next(task for task in tasks if bound in task.bound))
    return result


def is_sampled(mutant):
    return mutant.sampled and mutant.breaks not in ("lock-order", "no-starvation")


@each(lambda mutant: mutant.bench)
def test_a_search_finds_the_bug(mutant):
    of_locks = mutant.breaks == "lock-order"
    result = result_on(mutant, Engine.LOCK_GRAPH if of_locks else Engine.EXPLORER, mutant.bench)
    assert result.verdict is Verdict.VIOLATED, result.detail
    assert result.lock_graph.cycles if of_locks else result.counterexample.violation(mutant.breaks)


@each(is_sampled)
def test_hypothesis_finds_the_bug(mutant, monkeypatch):
    monkeypatch.setattr(machines, "SHRINKING_RUNS", 0)
    machine = "drawn batchers"
    if mutant.bench in (*WITH_LIMITER, mutants.SHRINKS_LIMITED, mutants.IN_TURN, ""):
        machine = "drawn limiters"
    elif mutant.bench in (mutants.BOUND, mutants.ONE_THREAD):
        machine = "device-blocking"
    result = result_on(mutant, Engine.HYPOTHESIS, machine)
    assert result.verdict is Verdict.VIOLATED, result.detail
    assert result.counterexample.violation(mutant.breaks)


@each(lambda mutant: mutant.breaks in theorems_by_property(mutant.behaviour))
def test_no_proof_survives_the_bug(mutant):
    with mutant.applied():
        theorems = theorems_by_property(mutant.behaviour)[mutant.breaks]
        survives = all(prove(theorem, inf).status is ProofStatus.PROVED for theorem in theorems)
    assert survives == (mutant.name in BEYOND_THE_PROOFS)


@pytest.mark.parametrize(
    ("name", "flags", "shown"),
    [
        ("pop past the delayed requests", "--requests=1", "IndexError: pop from an empty deque, at impl/schedulers/"),
        ("a slip in a reload's first line", "--requests=1", "does not finish its step"),
        ("give back only the first resource", "--requests=1", "While the models load"),
    ],
)
def test_a_refutation_names_its_step_and_shows_the_configuration(name, flags, shown):
    mutant = BY_NAME[name]
    with mutant.applied():
        result = cli(
            "verify",
            "--patch=all",
            "--engine=explorer",
            "--instances=1",
            "--jobs=1",
            flags,
            "--property",
            mutant.breaks,
        )
    text = " ".join(result.stdout.split())
    assert result.exit_code == 1
    assert shown in text
    assert "Configuration" in text


def test_every_property_has_a_mutant():
    assert {mutant.breaks for mutant in MUTANTS} == set(PROPERTIES)
    assert all(mutant.bench or is_sampled(mutant) for mutant in MUTANTS)


def test_the_manual_shows_this_matrix():
    def row(mutant):
        proved = mutant.breaks in theorems_by_property(mutant.behaviour) and mutant.name not in BEYOND_THE_PROOFS
        cells = ("yes" if found else "" for found in (mutant.bench, is_sampled(mutant), proved))
        return f"| {mutant.name} | `{mutant.breaks}` | {' | '.join(cells)} |"

    table = "\n".join(map(row, MUTANTS)).replace("  ", " ")
    page = ROOT / "docs" / "internals" / "mutants.md"
    assert table in page.read_text(), f"put this in docs/internals/mutants.md:\n{table}"


def test_a_run_by_the_clock_shows_a_wrong_time_for_the_step_of_an_ensemble():
    mutant = mutants.Mutant("misread a step's time", "request-conservation", Scheduler, "send", "(ms * MS)", "(ms)")
    assert result_on(mutant, Engine.HYPOTHESIS, "ensembles").verdict is Verdict.VIOLATED
