"""Benches of ensembles whose steps can be refused, fail, or meet `max_inflight_requests`."""

from collections.abc import Iterator

from stallproof.checks.engines.explorer.benches._bench import TIMEOUT_US, Bench, BenchFamily
from stallproof.checks.engines.explorer.benches.sequences import sequence_model
from stallproof.checks.harness.stepped import Send
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import (
    Batching,
    Direct,
    Ensemble,
    EnsembleStep,
    ModelConfig,
    QueuePolicy,
    System,
)


def ensemble(*steps: EnsembleStep, max_inflight: int = 0) -> ModelConfig:
    return ModelConfig(instances=(), ensemble=Ensemble(steps, max_inflight))


def _all(instances: int) -> Iterator[Bench]:
    plain, a, b = ModelConfig(), EnsembleStep("a"), EnsembleStep("b")
    capped = ModelConfig(1, batching=Batching(default_policy=QueuePolicy(max_size=1, timeout_us=TIMEOUT_US)))
    yield Bench(
        "an ensemble of 3 parallel steps, the second behind a queue with a cap and a timeout",
        System({"a": plain, "b": capped, "e": ensemble(a, b, a)}),
        (Send("b"), Send("e")),
        requests=2,
        in_order=True,
        reaches=(Situation.STEP_REFUSED, Situation.STEP_FAILED),
    )
    yield Bench(
        "an ensemble of 2 parallel steps, the first with sequences",
        System({"a": sequence_model(1, 1, Direct()), "b": plain, "e": ensemble(a, b)}),
        (Send("e", sequence=1, start=True), Send("e", priority=1, timeout_us=TIMEOUT_US, sequence=1, end=True)),
        requests=2,
        in_order=True,
        reaches=(Situation.STEP_REFUSED, Situation.REAPED),
    )
    nested = {
        "inner": ensemble(a, b, EnsembleStep("a", after=(0, 1))),
        "e": ensemble(EnsembleStep("inner"), EnsembleStep("b", after=(0,))),
    }
    yield Bench(
        "a model that calls an ensemble with a nested one",
        System({"a": ModelConfig(2, variable_shape=True), "b": plain, "c": plain, **nested}, calls={"c": ("e",)}),
        (Send("c"), Send("e", batch=2, shape=1)),
        requests=2,
        in_order=True,
        reaches=(Situation.CALL, Situation.STEP),
    )
    yield Bench(
        "an ensemble of 2 steps in a row, with max_inflight_requests of 1",
        System({"a": plain, "b": plain, "e": ensemble(a, EnsembleStep("b", after=(0,)), max_inflight=1)}),
        (Send("e"), Send("e"), Send("a")),
        requests=3,
        in_order=True,
        own_ticks=True,
    )


BENCHES = BenchFamily(_all)
