"""The figures, against queueing theory and against sums that can be done by hand."""

from dataclasses import replace

import pytest

from stallproof.checks.forecast.estimate import capacity, estimate
from stallproof.checks.forecast.experiment import Experiment
from stallproof.spec.inputs.load import Load, MeasuredTime, RunTimes
from stallproof.spec.results.forecast import BatchCause
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import (
    Batching,
    Ensemble,
    EnsembleStep,
    Instance,
    ModelConfig,
    QueuePolicy,
    Resource,
    SequenceBatching,
    ServerConfig,
    System,
)


def times(*pairs):
    return RunTimes(tuple(MeasuredTime(*pair) for pair in pairs))


def model(instances=1, size=8, batching=None, **more):
    return ModelConfig(size, (Instance(),) * instances, batching, **more)


def alone(config, run_times=None, **load):
    return Experiment(
        System({"m": config}), Behaviour(), "m", Load(**load), {"m": run_times or times((1, 10), (8, 17))}
    )


def test_one_instance_waits_as_the_pollaczek_khinchine_formula_says():
    forecast = estimate(alone(model(), rate=60))
    assert forecast.models["m"].mean_wait_ms == pytest.approx(0.6 * 10 / (2 * (1 - 0.6)), rel=0.06)
    assert forecast.busy == pytest.approx(0.6, rel=0.03)
    assert all(low <= getattr(forecast, name) <= high for name, (low, high) in forecast.intervals.items())


def test_clients_that_wait_obey_littles_law():
    forecast = estimate(alone(model(2), concurrency=6))
    assert (forecast.throughput, forecast.p50_ms) == pytest.approx((200, 30), rel=0.02)
    assert forecast.settled


def test_a_seed_repeats_a_run_and_another_does_not():
    experiment = alone(model(batching=Batching()), rate=150)
    first, again, other = (estimate(replace(experiment, seed=seed), 500, glance=True) for seed in (1, 1, 2))
    assert first == again
    assert first.p99_ms != other.p99_ms


@pytest.mark.parametrize(
    ("config", "most"),
    [
        (model(3), 300),
        (model(2, batching=Batching()), 2 * 8 / 0.017),
        (model(1, batching=Batching(preferred_sizes=(4,))), 4 / 0.013),
    ],
)
def test_a_load_that_cannot_be_served_gives_the_most_that_can(config, most):
    forecast = estimate(alone(config, rate=1.05 * most))
    assert forecast.p99_ms is None
    assert forecast.throughput == pytest.approx(most, rel=0.01)
    assert not forecast.meets(1e9)


def test_a_large_queue_cap_is_filled_before_the_figures_are_taken():
    capped = model(size=1, batching=Batching(default_policy=QueuePolicy(max_size=300)))
    forecast = estimate(alone(capped, rate=110))
    assert forecast.rejected == pytest.approx(1 - 100 / 110, abs=0.03)
    assert forecast.p50_ms == pytest.approx(3000, rel=0.05)


def test_a_resource_holds_instances_to_one_at_a_time():
    needy = ModelConfig(instances=(Instance((Resource("R", 1),)),) * 3)
    experiment = alone(needy, rate=1)
    limited = replace(experiment, system=replace(experiment.system, server=ServerConfig(limiter_on=True)))
    assert (capacity(experiment), capacity(limited)) == pytest.approx((300, 100), rel=0.02)


@pytest.mark.parametrize(
    ("config", "load", "cause"),
    [
        (model(), {"rate": 50}, BatchCause.NO_BATCHER),
        (model(size=0, batching=Batching()), {"rate": 50}, BatchCause.NO_BATCHER),
        (model(4, batching=Batching()), {"rate": 50}, BatchCause.FREE_INSTANCE),
        (model(2, batching=Batching(delay_us=20_000)), {"rate": 50}, BatchCause.DELAY),
        (model(2, batching=Batching((2,), 200_000)), {"rate": 50}, BatchCause.PREFERRED_SIZE),
        (model(2, batching=Batching(delay_us=200_000)), {"rate": 300}, BatchCause.FULL),
        (model(batching=Batching(delay_us=20_000)), {"concurrency": 3}, BatchCause.FEW_SENDERS),
        (
            model(2, batching=Batching(delay_us=200_000), variable_shape=True),
            {"rate": 50, "shapes": 9},
            BatchCause.UNLIKE_SHAPES,
        ),
    ],
)
def test_what_closed_the_batches(config, load, cause):
    assert estimate(alone(config, **load), 1e9, glance=True).models["m"].main_cause is cause


def path(models, run_ms, calls=None, **load):
    run_times = {name: times((1, ms)) for name, ms in run_ms.items()}
    return Experiment(System(models, calls or {}), Behaviour(), next(iter(models)), Load(**load), run_times)


def ensemble(*steps):
    return ModelConfig(8, (), ensemble=Ensemble(steps))


@pytest.mark.parametrize(("after", "latency"), [((0,), 30), ((), 20)], ids=["in a row", "side by side"])
@pytest.mark.parametrize("slow", ["a", "b"])
def test_an_ensemble_is_limited_by_its_slowest_step(after, latency, slow):
    models = {"e": ensemble(EnsembleStep("a"), EnsembleStep("b", after)), "a": model(), "b": model()}
    experiment = path(models, {"a": 10, "b": 10, slow: 20}, rate=2)
    forecast = estimate(experiment, most := capacity(experiment), glance=True)
    assert (forecast.limited_by, forecast.p50_ms, most) == (
        slow,
        pytest.approx(latency, rel=0.02),
        pytest.approx(50, rel=0.02),
    )


@pytest.mark.parametrize(("callers", "callees", "limit", "most"), [(1, 4, "caller", 40), (6, 1, "callee", 50)])
def test_a_caller_keeps_its_instance_through_the_call(callers, callees, limit, most):
    models = {"caller": model(callers), "callee": model(callees)}
    forecast = estimate(path(models, {"caller": 5, "callee": 20}, {"caller": ("callee",)}, concurrency=12), glance=True)
    assert (forecast.limited_by, forecast.throughput) == (limit, pytest.approx(most, rel=0.02))


def test_a_batching_caller_calls_once_a_request():
    models = {"caller": model(batching=Batching()), "callee": model(batching=Batching(delay_us=1000))}
    forecast = estimate(path(models, {"caller": 1, "callee": 9}, {"caller": ("callee",)}, concurrency=16), glance=True)
    assert forecast.throughput == pytest.approx(1000 / 11, rel=0.03)
    assert forecast.models["callee"].main_cause is BatchCause.FEW_SENDERS


def test_sequences_beyond_the_slots_wait_for_whole_sequences():
    stateful = model(size=1, sequences=SequenceBatching())
    forecast = estimate(alone(stateful, concurrency=2, sequence_length=5), glance=True)
    assert (forecast.p50_ms, forecast.p95_ms, forecast.rejected) == pytest.approx((10, 61, 0), rel=0.05)


@pytest.mark.parametrize("load", [{"rate": 10}, {"concurrency": 2}])
def test_a_hang_is_no_forecast(load):
    needy = ModelConfig(instances=(Instance((Resource("R", 1),)),))
    experiment = path({"caller": needy, "callee": needy}, {"caller": 1, "callee": 1}, {"caller": ("callee",)}, **load)
    forecast = estimate(replace(experiment, system=replace(experiment.system, server=ServerConfig(limiter_on=True))))
    assert (forecast.hangs, forecast.throughput, forecast.p99_ms) == (True, 0, None)


@pytest.mark.parametrize(
    ("measured", "size", "ms"),
    [
        ([(1, 8), (16, 23)], 6, 13),
        ([(1, 8), (4, 8), (8, 16)], 6, 12),
        ([(2, 9), (16, 23)], 32, 39),
        ([(2, 9), (16, 23)], 1, 8),
        ([(4, 10)], 8, 20),
        ([(4, 10)], 1, 10),
        ([(1, 10), (2, 9)], 16, 9),
    ],
)
def test_times_between_and_beyond_those_measured(measured, size, ms):
    assert times(*measured).ms(size) == pytest.approx(ms)
