"""Benches of the rate limiter, with calls between models."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from stallproof.checks.engines.explorer.benches._bench import (
    Bench,
    BenchFamily,
    Reduction,
)
from stallproof.checks.harness.stepped import Send
from stallproof.spec.protocols.grants import Grants
from stallproof.spec.situations import Situation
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


def limited(needs: Mapping[str, tuple[int, ...]], total: int, calls: Mapping[str, tuple[str, ...]]) -> System:
    """Models with no batcher, whose instances need that much of one resource."""
    models = {
        name: ModelConfig(instances=tuple(Instance((Resource("R", need),) if need else ()) for need in each))
        for name, each in needs.items()
    }
    return System(models, calls, ServerConfig(True, (ResourceLimit("R", total),)))


def head_of_line() -> System:
    return limited({"a": (0,), "b": (1,), "c": (1,)}, 1, {"b": ("a",), "c": ("a",)})


def unequal_needs() -> System:
    return limited({"h": (2,), "b": (1,), "c": (1,)}, 2, {})


def _needing(*names: str, priority: int = 0) -> Instance:
    return Instance(tuple(Resource(name, 1) for name in names), priority)


def contended(title: str, system: System, requests: int) -> Bench:
    """Clients may send to any model."""
    return Bench(
        title,
        system,
        tuple(map(Send, system.models)),
        Reduction.LOCAL_STEPS,
        requests,
        reaches=(Situation.CONTENTION, *([Situation.CALL] if system.calls else [])),
        refines=Grants if len(system.totals()) == 1 else None,
    )


def starvation() -> Bench:
    system = unequal_needs()
    return Bench(
        "one model that needs both units of a resource, beside 2 that need 1 each: unlimited traffic, 1 request a "
        "model at a time, while the models that get turns stay within 1 execution of each other",
        system,
        tuple(map(Send, system.models)),
        Reduction.LOCAL_STEPS,
        reaches=(Situation.CONTENTION,),
        backlog=1,
        rank_spread=1,
    )


def _all(instances: int) -> Iterator[Bench]:
    yield contended("2 callers that share a resource", head_of_line(), 4)
    yield contended("one model that needs both units of a resource, beside 2 that need 1 each", unequal_needs(), 5)
    bystander = limited({"a": (0,), "b": (0,), "x": (1, 1)}, 1, {"b": ("a",)})
    yield contended("a caller beside 2 instances that share a resource", bystander, 5)
    needs = {"a": _needing("S"), "b": _needing("R"), "x": _needing("R", "S")}
    models = {name: ModelConfig(instances=(instance,)) for name, instance in needs.items()}
    two_resources = System(models, {"b": ("a",)}, ServerConfig(True))
    yield contended("a model that needs both a caller's resource and its callee's", two_resources, 3)
    ranked = {"p": (_needing("R", priority=1), _needing("R", priority=3)), "q": (_needing("R", priority=2),)}
    priorities = System({name: ModelConfig(instances=each) for name, each in ranked.items()}, {}, ServerConfig(True))
    yield contended("3 instances with priorities of 1, 2 and 3 that share a resource", priorities, 3)
    system = limited({"m": (1, 1)}, 1, {})
    batching = Batching(default_policy=QueuePolicy(max_size=2))
    batched = Bench(
        "a batcher on 2 instances that share a resource",
        replace(system, models={"m": replace(system.models["m"], max_batch_size=2, batching=batching)}),
        (Send("m"),),
        Reduction.TIMERS_AT_ONCE,
        requests=4,
        reaches=(Situation.CONTENTION, Situation.BATCH),
        refines=Grants,
    )
    yield batched
    title, sends = f"{batched.title}, with requests bound to one of them too", (Send("m"), Send("m", instance=1))
    yield replace(batched, title=title, sends=sends, requests=2)
    yield Bench(
        "a model that calls 2 others in turn, with the limiter off",
        System({name: ModelConfig() for name in "abc"}, {"c": ("a", "b")}),
        (Send("c"), Send("b")),
        requests=2,
        reaches=(Situation.CALL,),
    )
    yield starvation()


BENCHES = BenchFamily(_all)
