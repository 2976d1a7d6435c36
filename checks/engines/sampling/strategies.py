"""Hypothesis strategies for the systems that the state machines drive."""

from functools import lru_cache
from typing import TypeVar

from hypothesis import strategies as st

from stallproof.checks.engines.explorer.benches import DELAY_US, TIMEOUT_US
from stallproof.spec.triton.config import (
    Batching,
    Instance,
    ModelConfig,
    QueuePolicy,
    Resource,
    ResourceLimit,
    ServerConfig,
    System,
)

T = TypeVar("T")

policies = st.builds(
    QueuePolicy,
    max_size=st.sampled_from((4, 0, 1, 2)),
    timeout_us=st.sampled_from((TIMEOUT_US, 0, TIMEOUT_US)),
    allow_override=st.booleans(),
    delay_on_timeout=st.sampled_from((False, False, True)),
)
policies_or_none = policies | st.just(QueuePolicy())


@lru_cache(maxsize=None, typed=True)
def _among(*values: T) -> st.SearchStrategy[T]:
    """Hypothesis validates each new strategy, which costs more than the draw."""
    return st.sampled_from(values)


@st.composite
def batchings(draw: st.DrawFn, max_batch_size: int) -> Batching:
    levels = draw(_among(0, 0, 2))
    return Batching(
        preferred_sizes=draw(_among((1,), (1,), (), (2,), (1, 2), (2, max_batch_size), (1, max_batch_size))),
        delay_us=draw(_among(DELAY_US, DELAY_US, DELAY_US, 0)),
        priority_levels=levels,
        default_priority=levels,
        default_policy=draw(policies_or_none),
        level_policies=((1, draw(policies)),) if levels and draw(st.booleans()) else (),
    )


@st.composite
def batched_models(draw: st.DrawFn, most_instances: int) -> System:
    max_batch_size = draw(_among(4, 8, 2, 3))
    instances = (Instance(),) * draw(st.integers(1, most_instances))
    variable_shape = draw(_among(False, False, True))
    return System({"m": ModelConfig(max_batch_size, instances, draw(batchings(max_batch_size)), variable_shape)})


@st.composite
def device_blocking_models(draw: st.DrawFn, most_instances: int) -> System:
    instances = sorted(draw(st.lists(st.integers(0, 1), min_size=1, max_size=most_instances)))
    config = ModelConfig(4, tuple(Instance(gpu=gpu) for gpu in instances), draw(batchings(4)), device_blocking=True)
    return System({"m": config})


@st.composite
def limited_systems(draw: st.DrawFn, most_instances: int) -> System:
    """Callers need only R and callees only S, so the graph of calls and resources has no cycle."""

    def model(resources: str, amounts: tuple[int, ...] = (1, 1, 0, 2)) -> ModelConfig:
        needs = tuple(Resource(name, count) for name in resources if (count := draw(_among(*amounts))))
        instance = Instance(needs, priority=draw(_among(0, 0, 2, 1)))
        count = draw(_among(1, 1, min(2, most_instances), most_instances))
        batching = draw(batchings(2)) if draw(_among(False, False, False, True)) else None
        return ModelConfig(2 if batching else 0, (instance,) * count, batching)

    callers = ("b", "c")[: draw(st.integers(1, 2))]
    models = {"a": model("S"), **{name: model("R") for name in callers}}
    if draw(_among(True, True, False)):
        models = {"x": model("RS", (2, 2, 1, 0)), **models}
    calls = {name: ("a",) for name in callers if draw(_among(True, True, True, False))}
    limits = tuple(ResourceLimit(name, draw(st.integers(2, 3))) for name in "RS") if draw(st.booleans()) else ()
    return System(models, calls, ServerConfig(True, limits))
