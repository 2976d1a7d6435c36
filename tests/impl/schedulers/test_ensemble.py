"""What no recording shows: other releases, crashes and the cap. The expected values follow the source."""

from dataclasses import replace

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import (
    Batching,
    Ensemble,
    EnsembleStep,
    Instance,
    ModelConfig,
    QueuePolicy,
    SequenceBatching,
    System,
)
from stallproof.spec.triton.releases import parse_release

PLAIN = ModelConfig()
REFUSES = ModelConfig(sequences=SequenceBatching())  # a request with no id
TIMES_OUT = ModelConfig(2, batching=Batching(delay_us=900_000, default_policy=QueuePolicy(timeout_us=100_000)))


def ensemble(*steps, cap=0):
    """A step is a model's name, or a name and the steps that it comes after."""
    steps = (EnsembleStep(step) if isinstance(step, str) else EnsembleStep(step[0], step[1:]) for step in steps)
    return ModelConfig(instances=(), ensemble=Ensemble(tuple(steps), cap))


def ends(release, models, requests, until_ms=5_000):
    run = simulate(
        Scenario(System(models), tuple(requests), until_ms, behaviour=Behaviour(release=parse_release(release)))
    )
    assert {each.property for each in run.violations} <= {"deadlock-freedom", "no-crash"}
    return [(seen.outcome, seen.end_ms) for seen in run.observed.values()]


MODELS = {"a": PLAIN, "b": PLAIN, "c": PLAIN, "no": REFUSES, "late": TIMES_OUT, "inner": ensemble("no")}
HANGS, CRASHES = ("pending", None), ("crashed", None)


@pytest.mark.parametrize(
    ("steps", "on_26_01", "on_26_02", "on_26_05"),
    [
        (("no",), ("failed", 0), ("failed", 0), ("failed", 0)),
        (("a", "late"), ("failed", 100), ("failed", 300), ("failed", 300)),
        (("a", "no"), HANGS, ("failed", 300), ("failed", 300)),
        (("a", "inner"), ("failed", 0), ("failed", 300), ("failed", 300)),
        (("no", "a"), CRASHES, CRASHES, ("failed", 0)),
        (("inner", "a"), CRASHES, CRASHES, ("failed", 0)),
        (("a", ("no", 0), ("b", 0)), CRASHES, CRASHES, ("failed", 300)),
        (("a", "no", "b"), HANGS, CRASHES, ("failed", 300)),
        (("a", "no", "b", "c"), CRASHES, CRASHES, ("failed", 300)),
        (("no", ("a", 0)), ("failed", 0), ("failed", 0), ("failed", 0)),
    ],
)
def test_each_release_handles_an_error_in_its_own_way(steps, on_26_01, on_26_02, on_26_05):
    models, requests = MODELS | {"e": ensemble(*steps)}, [Request("r", 0, "e", run_ms=300)]
    assert [ends(each, models, requests)[0] for each in ("26.01", "26.02", "26.05")] == [on_26_01, on_26_02, on_26_05]


def test_a_crash_takes_what_is_running_and_what_comes_later():
    requests = [
        Request("done", 0, "b"),
        Request("runs", 0, "c", run_ms=500),
        Request("r", 100, "e"),
        Request("later", 900, "b"),
    ]
    assert ends("24.10", MODELS | {"e": ensemble("no", "a")}, requests) == [("ok", 0), CRASHES, CRASHES, CRASHES]


def test_a_step_may_come_after_one_that_is_listed_later():
    assert ends("26.06", MODELS | {"e": ensemble(("a", 1), "b")}, [Request("r", 0, "e", run_ms=100)]) == [("ok", 200)]


def test_one_batcher_may_serve_two_steps_in_a_row():
    twice = {
        "m": ModelConfig(1, batching=Batching(default_policy=QueuePolicy(max_size=2))),
        "e": ensemble("m", ("m", 0)),
    }
    assert ends("26.06", twice, [Request("r", 0, "e", run_ms=100)]) == [("ok", 200)]


def capped(first, requests=2, release="26.04", cap=1):
    """Each request is quick in `first`, and slow in the step after it."""
    models = {
        "first": first,
        "slow": ModelConfig(instances=(Instance(),) * 16),
        "e": ensemble("first", ("slow", 0), cap=cap),
    }
    traffic = [Request(f"r{n}", 10 * n, "e", step_run_ms=(("slow", 1_000),)) for n in range(requests)]
    return ends(release, models, [*traffic, Request("direct", 500, "first")], until_ms=10**7)


def test_before_26_04_the_cap_does_not_count_across_requests():
    assert capped(PLAIN, release="26.03") == [("ok", 1_000), ("ok", 1_010), ("ok", 500)]


POOLED = ModelConfig(instances=(Instance(),) * 2)


def test_the_cap_blocks_the_instance_whose_answers_must_stay_in_order():
    assert capped(PLAIN) == [("ok", 1_000), ("ok", 2_000), ("ok", 1_000)]
    assert capped(POOLED) == [("ok", 1_000), ("ok", 2_000), ("ok", 500)]


def test_a_blocked_instance_answers_the_rest_of_its_batch_later():
    first = ModelConfig(2, batching=Batching(delay_us=600_000), preserve_ordering=True)
    models = {"first": first, "slow": POOLED, "e": ensemble("first", ("slow", 0), cap=1)}
    slow = Request("r1", 0, "e", step_run_ms=(("slow", 1_000),))
    requests = [slow, replace(slow, id="r2", at_ms=700), Request("beside", 800, "first")]
    assert ends("26.04", models, requests) == [("ok", 1_600), ("ok", 2_600), ("ok", 1_600)]


def test_eight_blocked_threads_keep_out_the_answer_that_would_free_them():
    assert capped(POOLED, requests=8)[0] == ("ok", 1_000)
    assert capped(POOLED, requests=9)[0] == ("ok", 300_010)
