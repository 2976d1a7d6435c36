"""A batching delay that the model's known callers always sit out."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from stallproof.checks.rules.definitions._examples import (
    calling,
    edited,
)
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DELAY
from stallproof.checks.rules.variants import Hit, model_rule, unknowns_affecting
from stallproof.checks.rules.words import counted, duration, some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Repository, Variant
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    id="batch-never-fills",
    level=Level.WARNING,
    summary="The known callers can never have enough calls in flight to fill a batch",
    cause="The model waits 10 ms or more for a batch, and its callers send one request at a time from fewer "
    "instances than its smallest preferred batch size. Clients that use the model directly are not counted.",
    symptom="Every call waits out the whole delay, and batches stay small.",
    cure="Add a preferred_batch_size that the callers can reach, or set the delay to 0; batches are then no larger "
    "than they are now. Or give the callers more instances, or send their calls together with async_exec.",
    example=edited(
        {
            "models/summarize/config.pbtxt": """
                backend: "python"
                instance_group { count: 2 kind: KIND_CPU }
                """,
            "models/summarize/1/model.py": calling("tokenizer"),
            "models/tokenizer/config.pbtxt": """
                backend: "python"
                max_batch_size: 16
                dynamic_batching { max_queue_delay_microseconds: 50000 }
                """,
        },
        ("max_queue_delay_microseconds: 50000", "max_queue_delay_microseconds: 0"),
    ),
)

NOTICEABLE_DELAY_US = 10_000


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    name = model.name
    config, known = variant.config, deployment.derived(_callers_by_callee).get(name, ())
    if not known or not config.batching or config.batching.delay_us < NOTICEABLE_DELAY_US or config.max_batch_size < 2:
        return
    target = config.preferred_sizes[0]
    bounds = [_in_flight(caller, name, variant.gpus) for caller in known]
    fewest, most = sum(min(each) for each in bounds), sum(max(each) for each in bounds)
    if not 0 < fewest < target:
        return
    unknowns = [
        unknown
        for caller in known
        for unknown in (unknowns_affecting(caller, _load) if most >= target else caller.opaque)
    ]
    names = tuple(caller.name for caller in known if caller.name != name)
    yield Hit(
        DELAY,
        f"Calls to {name} wait out its whole {duration(config.batching.delay_us)} delay, as they never fill a batch.\n"
        f"It waits for {target}, and {some(caller.name for caller in known)} can have only "
        f"{counted(int(min(most, target - 1)), 'item')} in flight. Clients that use it directly are not counted.",
        "Set max_queue_delay_microseconds to 0; batches then form only from requests that already wait. Or give the "
        "callers more instances, which takes memory, or send their calls together with async_exec.",
        others=names,
        depends_on=tuple(unknowns),
    )


def _callers_by_callee(repository: Repository) -> dict[str, list[Model]]:
    callers: dict[str, list[Model]] = defaultdict(list)
    for model in repository.models.values():
        for callee in model.callees:
            callers[callee].append(model)
    return callers


def _load(variant: Variant) -> float:
    """The batch items that a model's instances can pass on at once, one request each."""
    config = variant.config
    if config.variable_shape and not config.max_batch_size:
        return inf  # the variable dimension may be a batch
    return len(config.instances) * max(config.max_batch_size, 1)


def _in_flight(caller: Model, callee: str, gpus: int) -> list[float]:
    """One bound for each variant of the caller. An ensemble, or a call that is not waited for, has none."""
    calls = [call for each in caller.calls.values() for call in each if call.callee == callee]
    if caller.steps is not None or any(call.concurrent or not call.holds for call in calls):
        return [inf]
    return [_load(variant) * len(caller.versions) for variant in caller.loadable(gpus)] or [inf]


RULE = model_rule(ENTRY, _condition)
