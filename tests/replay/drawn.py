"""Hypothesis strategies for scenarios, over all that is modelled and that a server with no GPU can show."""

from dataclasses import replace

from hypothesis import strategies as st

from stallproof.impl.simulator import simulate
from stallproof.spec.behaviour import Behaviour
from stallproof.spec.config import (
    Batching,
    Instance,
    ModelConfig,
    QueuePolicy,
    Resource,
    ResourceLimit,
    ServerConfig,
    System,
)
from stallproof.spec.scenario import Reload, Request, Scenario

MS = 1000  # microseconds
LONGEST_MS = 6000
REST_MS = 600  # longer than a batcher's sleep, so a request that is still pending would have had its chance
pick = st.sampled_from


def sometimes(strategy, otherwise, one_in=2):
    return pick(range(one_in)).flatmap(lambda n: strategy if n == one_in - 1 else st.just(otherwise))


policies = st.builds(
    QueuePolicy,
    max_size=sometimes(pick([3, 2, 1, 4]), 0, 3),
    timeout_us=pick([0, 150 * MS, 70 * MS, 250 * MS, 350 * MS, 550 * MS]),
    allow_override=st.booleans(),
    delay_on_timeout=st.booleans(),
)


@st.composite
def batchings(draw, max_batch_size):
    levels = draw(sometimes(pick([2, 3, 1]), 0, 3))
    own = draw(st.dictionaries(st.integers(1, levels), policies, max_size=2)) if levels else {}
    sizes = draw(st.sets(pick(range(1, max_batch_size + 1)), max_size=3)) if max_batch_size else ()
    return Batching(
        preferred_sizes=tuple(sorted(sizes)),
        delay_us=draw(pick([0, 100, 200, 300, 500, 30, 700])) * MS,
        priority_levels=levels,
        default_priority=draw(st.integers(1, levels)) if levels else 0,
        default_policy=draw(sometimes(policies, QueuePolicy())),
        level_policies=tuple(sorted(own.items())),
    )


@st.composite
def instance_groups(draw, limited):
    needs = st.tuples(pick([0, 1, 2]), pick([0, 0, 1, 2]), pick([0, 0, 0, 1]))
    instances = []
    for count in draw(pick([[1], [2], [1, 1], [1], [3], [2, 1]])):
        counts = draw(needs) if limited else ()
        resources = tuple(
            Resource(name, n, name == "G1") for name, n in zip(("R1", "G1", "R2"), counts, strict=False) if n
        )
        instances += [Instance(resources, draw(pick([0, 1, 2, 3, 4])) if limited else 0)] * count
    return tuple(instances)


@st.composite
def models(draw, limited):
    size = draw(pick([4, 6, 8, 0, 4, 6, 2, 1]))
    batched = draw(pick([False, True, True, True, True]))
    return ModelConfig(
        max_batch_size=size,
        instances=draw(instance_groups(limited)),
        batching=draw(batchings(size)) if batched else None,
        variable_shape=draw(sometimes(st.just(True), False, 4)),
    )


@st.composite
def systems(draw):
    limited = draw(st.booleans())
    names = "abc"[: draw(pick([1, 2, 3] if limited else [1, 1, 1, 2, 2, 3]))]
    totals = st.tuples(*(st.builds(ResourceLimit, st.just(name), pick([2, 3, 4])) for name in ("R1", "G1", "R2")))
    calls = {}
    for index, name in enumerate(names[:-1]):
        # Calls go down the list. A ring of calls that nothing stops would never end.
        if callees := draw(sometimes(st.lists(pick(names[index + 1 :]), min_size=1, max_size=2), [])):
            calls[name] = tuple(callees)
    if draw(sometimes(st.just(True), False, 12)):
        calls[names[-1]] = (draw(pick(names)),)
    server = ServerConfig(limited, draw(sometimes(totals, ())) if limited else ())
    return System({name: draw(models(limited)) for name in names}, calls, server)


@st.composite
def crowded_systems(draw):
    """One batcher with little capacity behind it, where payloads queue up and merge, and requests expire."""
    size = draw(pick([4, 6, 8]))
    batching = replace(
        draw(batchings(size)),
        preferred_sizes=tuple(sorted(draw(st.sets(pick([1, 2, 3]), min_size=1, max_size=2)))),
        delay_us=draw(pick([100, 30, 200, 300])) * MS,
    )
    if draw(st.booleans()):
        batching = Batching(batching.preferred_sizes, batching.delay_us)
    return System(
        {"a": ModelConfig(size, (Instance(),) * draw(pick([1, 2])), batching, draw(pick([False, False, True])))}
    )


@st.composite
def traffic(draw, system, start_ms, first_id, most):
    # Round times, as people write them, bring exact ties. Odd ones bring near misses.
    grid = draw(pick([50, 10]))
    requests, at_ms = [], start_ms
    for index in range(draw(st.one_of(pick(range(least, most + 1)) for least in (1, most // 2, most - 2)))):
        name = draw(pick(sorted(system.models)))
        model = system.models[name]
        batching = model.batching or Batching()
        requests.append(
            Request(
                id=f"r{first_id + index}",
                at_ms=at_ms,
                model=name,
                batch=min(draw(pick([1, 1, 2, 3, 1, 2, 4, 6])), max(1, model.max_batch_size)),
                run_ms=draw(pick(range(50, 751, grid))),
                priority=draw(pick([0, 1, 2, 3])) if batching.priority_levels else 0,
                timeout_us=draw(pick([0, 0, 40, 120, 220, 900])) * MS if model.batching else 0,
                shape=draw(pick([0, 0, 1, 2])) if model.variable_shape else 0,
            )
        )
        at_ms += draw(pick(range(50, 201, grid)))
    return tuple(requests)


@st.composite
def scenarios(draw, behaviour: Behaviour):
    system = draw(pick([systems(), systems(), systems(), crowded_systems()]).flatmap(lambda kind: kind))
    reloading = draw(sometimes(st.just(True), False, 6))
    scenario = _watched(Scenario(system, draw(traffic(system, 0, 1, 6 if reloading else 13)), 0, behaviour=behaviour))
    if not reloading:
        return scenario
    name = draw(pick(sorted(system.models)))
    reload = Reload(scenario.until_ms - REST_MS + 100, name, draw(instance_groups(system.server.limiter_on)))
    later = draw(traffic(system, reload.at_ms + 100, len(scenario.requests) + 1, 8))
    return _watched(replace(scenario, requests=scenario.requests + later, reloads=(reload,)))


def _watched(scenario):
    """Watches until a little after the last thing that happens."""
    run = simulate(replace(scenario, until_ms=LONGEST_MS))
    last = max(time for entry in run.log for time in (entry.arrived_ms, entry.answered_ms) if time is not None)
    return replace(scenario, until_ms=round(last) + REST_MS)
