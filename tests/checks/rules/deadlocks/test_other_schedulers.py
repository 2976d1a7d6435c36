"""Where calls lead through ensembles and sequence batchers, a deployment that is cleared must not hang."""

import random
from dataclasses import replace

import pytest

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.spaced import Arrive, Director, End
from stallproof.checks.rules.deadlocks.analysis import find_deadlocks
from stallproof.spec.triton.behaviour import RELEASED
from stallproof.spec.triton.config import Direct, Ensemble, EnsembleStep, ModelConfig, Oldest, SequenceBatching
from tests.checks.rules.deadlocks.brute_force import random_system

DEPLOYMENTS = 40
TRIES = 25


def with_other_schedulers(draw):
    system = random_system(draw)
    models, calls = dict(system.models), dict(system.calls)
    for name, config in system.models.items():
        if draw.random() < 0.4:
            strategy = draw.choice((Direct(), Oldest(2)))
            models[name] = replace(config, max_batch_size=draw.randint(1, 2), sequences=SequenceBatching(strategy))
        if calls[name] and draw.random() < 0.6:
            steps = (
                EnsembleStep(each, (0,) if n and draw.random() < 0.5 else ()) for n, each in enumerate(calls[name])
            )
            models[f"for-{name}"] = ModelConfig(instances=(), ensemble=Ensemble(tuple(steps)))
            calls[name] = (f"for-{name}",)
    return replace(system, models=models, calls=calls)


def hangs_at_random(system, draw):
    director = Director(system, RELEASED)
    for label in range(draw.randint(3, 14)):
        name = draw.choice(list(system.models))
        if director.held and draw.random() < 0.3:
            director.play([End(draw.choice(list(director.held)))])
        else:
            sequence = label + 1 if system.takes_sequences(name) else 0
            director.play([Arrive(label, name, 1, sequence, bool(sequence), bool(sequence) and draw.random() < 0.6)])
    return director.hangs()


@pytest.mark.slow
def test_no_random_traffic_hangs_what_was_cleared():
    faults = cleared = 0
    for seed in range(DEPLOYMENTS):
        draw = random.Random(seed)
        system = with_other_schedulers(draw)
        analysis = find_deadlocks(system, RELEASED)
        for fault in analysis.faults:
            faults += 1
            assert simulate(fault.counterexample.scenario).violation("deadlock-freedom"), seed
        if not (analysis.faults or analysis.doubts) and any(system.calls.values()):
            cleared += 1
            assert not any(hangs_at_random(system, draw) for _ in range(TRIES)), seed
    assert faults > 5 and cleared > 5
