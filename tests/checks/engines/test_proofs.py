"""A proof must not succeed for a wrong reason."""

from math import inf

import pytest
import z3

from stallproof.checks.engines.proofs import allocation, counts
from stallproof.checks.engines.proofs.theorem import Status, Theorem, prove
from stallproof.impl import allocators
from stallproof.impl.instance_queue import PayloadQueues
from stallproof.spec.triton.behaviour import ALL_PATCHES, RELEASED
from tests.checks.engines.mutants import BY_NAME, GRANT, Mutant
from tests.support import cli_json

LOOP = "for instance in staged:"


def edited(owner, function, old, new):
    return Mutant("an edit", "", owner, function, old, new).applied()


@pytest.mark.parametrize(
    ("bug", "name"), [("no credit", "consumer-count"), ("stop after one grant", "no-stalled-instance")]
)
def test_breaking_the_code_turns_proved_into_violated(bug, name):
    def verdicts():
        return [
            each["verdict"]
            for each in cli_json("verify", "--patch=all", "--engine=z3", "--property", name)[1]["results"]
        ]

    assert verdicts() == ["proved"]
    with BY_NAME[bug].applied():
        assert verdicts() == ["violated"]


def test_the_released_allocator_gets_a_model_of_its_stall():
    proof = prove(allocation.no_stalled_instance(RELEASED), inf)
    assert proof.status is Status.REFUTED
    assert "is staged and needs" in proof.detail


def test_passing_over_a_better_instance_breaks_the_priority_proof():
    with edited(allocators, "greedy", "resources.fits(instance)", "instance.rank > 4 and resources.fits(instance)"):
        assert prove(allocation.keeps_priority(ALL_PATCHES), inf).status is Status.REFUTED


@pytest.mark.parametrize(
    "loop",
    [
        "for index, instance in enumerate(staged):\n        if index == 50:\n            break",
        "for instance in staged[:50]:",
        "seen = 0\n    for instance in staged:\n        seen += 1\n        if seen == 50:\n            break",
        "seen = []\n    for instance in staged:\n        seen.append(0)\n        if seen[50:]:\n            break",
        "if len(staged) > 50:\n        return\n    for instance in staged:",
    ],
)
def test_a_bug_that_shows_only_at_large_sizes_is_not_proved_away(loop):
    with edited(allocators, "greedy", LOOP, loop):
        assert prove(allocation.no_stalled_instance(ALL_PATCHES), inf).status is not Status.PROVED


def test_a_test_of_state_that_the_proof_holds_fixed_is_not_proved_away():
    with edited(
        PayloadQueues, "absorb_next", " queue.adjust_count(+1)", " queue.adjust_count(0 if self.parked else 1)"
    ):
        proof = prove(counts.shared_queue(ALL_PATCHES), inf)
    assert (proof.status, proof.detail) == (Status.UNKNOWN, "The proof does not model `self.parked` in absorb_next.")


def test_a_bug_at_one_large_count_is_refuted():
    with edited(
        PayloadQueues, "absorb_next", " queue.adjust_count(+1)", " queue.adjust_count(+1 if payload.size != 977 else 0)"
    ):
        assert prove(counts.shared_queue(ALL_PATCHES), inf).status is Status.REFUTED


def test_a_harmless_edit_keeps_the_proof():
    with edited(allocators, "greedy", GRANT, f"{GRANT}\n        else:\n            continue"):
        assert prove(allocation.no_stalled_instance(ALL_PATCHES), inf).status is Status.PROVED


def test_code_that_never_merges_proves_nothing():
    with edited(PayloadQueues, "absorb_next", "self.delay == 0", "self.delay == self.delay"):
        proof = prove(counts.shared_queue(RELEASED), inf)
    assert proof.status is Status.UNKNOWN
    assert "vacuous" in proof.detail


def test_a_hypothesis_that_is_not_needed_is_noticed():
    def body(path):
        number = path.number()
        path.suppose("It is large.", number > 5)
        path.require("it is itself", number == number)

    proof = prove(Theorem("", body, (), (), ()), inf)
    assert proof.status is Status.UNKNOWN
    assert "It is large." in proof.detail


def test_a_solver_time_out_is_unknown(monkeypatch):
    monkeypatch.setattr(z3.Solver, "check", lambda *_: z3.unknown)
    status, report = cli_json("verify", "--patch=all", "--engine=z3")
    assert (status, {each["verdict"] for each in report["results"]}) == (3, {"unknown"})
