"""A batch that the model's known callers can never fill."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import inf
from typing import NamedTuple

from stallproof.checks.rules.definitions._examples import (
    calling,
    edited,
)
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DELAY
from stallproof.checks.rules.variants import Hit, model_rule, unknowns_affecting
from stallproof.checks.rules.words import counted, duration, some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Repository, Unknown, Variant
from stallproof.spec.results.findings import Fix, Level

ENTRY = Entry(
    id="batch-never-fills",
    level=Level.WARNING,
    summary="The known callers can never have enough calls in flight to fill a batch",
    cause="The model's callers wait for each call, and have fewer instances than it has places in a batch. This is "
    "reported for an engine that serves many requests side by side, and for a dynamic batcher whose delay is 10 ms or "
    "more, or is not set. Clients that use the model directly are not counted.",
    symptom="Batches stay small however many clients wait, so requests take turns. With a delay, each also "
    "waits it out.",
    cure="Give the callers more instances, or send their calls together with async_exec. If small batches will do, set "
    "the delay to 0, or add a preferred_batch_size that the callers can reach.",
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
_CLIENTS = "Clients that use it directly are not counted."
_MORE_CALLS = "Give the callers more instances, which takes memory, or send their calls together with async_exec."


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    known = deployment.derived(_callers_by_callee).get(model.name, ())
    if known and (hit := _sits_out_the_delay(model, variant, known) or _takes_turns(model, variant, known)):
        yield hit


def _sits_out_the_delay(model: Model, variant: Variant, known: Sequence[Model]) -> Hit | None:
    name, config = model.name, variant.config
    if not config.batching or config.batching.delay_us < NOTICEABLE_DELAY_US or config.max_batch_size < 2:
        return None
    target = config.preferred_sizes[0]
    if not (short := _shortfall(name, variant, known, _items, target)):
        return None
    return Hit(
        DELAY,
        f"Calls to {name} wait out its whole {duration(config.batching.delay_us)} delay, as they never fill a batch.\n"
        f"It waits for {target}, and {some(caller.name for caller in known)} can have only "
        f"{counted(short.in_flight, 'item')} in flight. {_CLIENTS}",
        (
            Fix(
                "Set max_queue_delay_microseconds to 0; batches then form only from requests that already wait.",
                (model.set_field(DELAY, 0),),
            ),
            Fix(_MORE_CALLS),
        ),
        others=tuple(caller.name for caller in known if caller.name != name),
        depends_on=short.depends_on,
    )


def _takes_turns(model: Model, variant: Variant, known: Sequence[Model]) -> Hit | None:
    """No time is lost in a delay, but the model works on fewer requests at once than it could."""
    name, config = model.name, variant.config
    batches = bool(config.batching) and config.max_batch_size > 1
    if model.engine or (model.conduct.decoupled and batches):
        # An engine that takes no batches from Triton makes its own, of a size that the config does not give.
        short = _shortfall(name, variant, known, _calls, config.max_batch_size or 2)
    elif batches and DELAY not in model.lines and config.preferred_sizes[0] > 1:
        # Whoever has written a short delay has accepted small batches.
        short = _shortfall(name, variant, known, _calls, 2) or _shortfall(
            name, variant, known, _items, config.preferred_sizes[0]
        )
    else:
        return None
    if not short:
        return None
    room = f"room for {config.max_batch_size}" if config.max_batch_size else "room for many"
    return Hit(
        "max_batch_size",
        f"{name} has {room} at once, but {some(caller.name for caller in known)} can have only "
        f"{counted(short.in_flight, 'item')} in flight.\nEach calling instance waits for its call, so further requests "
        f"queue at the caller while {name} has places free. {_CLIENTS}",
        _MORE_CALLS,
        others=tuple(caller.name for caller in known if caller.name != name),
        depends_on=short.depends_on,
    )


class _Shortfall(NamedTuple):
    in_flight: int
    depends_on: tuple[Unknown, ...]  # the callers' unknowns, some values of which would make it up


def _shortfall(
    callee: str, variant: Variant, known: Sequence[Model], load: Callable[[Variant], float], target: int
) -> _Shortfall | None:
    """None if the callers can reach the target. `load` is what one caller's instances can have in flight."""
    bounds = [_in_flight(caller, callee, variant.gpus, load) for caller in known]
    fewest, most = sum(min(each) for each in bounds), sum(max(each) for each in bounds)
    if not 0 < fewest < target:
        return None
    unknowns = (unknowns_affecting(caller, load) if most >= target else caller.opaque for caller in known)
    return _Shortfall(int(min(most, target - 1)), tuple(chain.from_iterable(unknowns)))


def _callers_by_callee(repository: Repository) -> dict[str, list[Model]]:
    callers: dict[str, list[Model]] = defaultdict(list)
    for model in repository.models.values():
        for callee in model.callees:
            callers[callee].append(model)
    return callers


def _calls(variant: Variant) -> float:
    return len(variant.config.instances)


def _items(variant: Variant) -> float:
    """The batch items that a model's instances can pass on at once, one request each."""
    config = variant.config
    if config.variable_shape and not config.max_batch_size:
        return inf  # the variable dimension may be a batch
    return len(config.instances) * max(config.max_batch_size, 1)


def _in_flight(caller: Model, callee: str, gpus: int, load: Callable[[Variant], float]) -> list[float]:
    """One bound for each variant of the caller. An ensemble, or a call that is not waited for, has none."""
    calls = [call for each in caller.calls.values() for call in each if call.callee == callee]
    if caller.steps is not None or any(call.concurrent or not call.holds for call in calls):
        return [inf]
    return [load(variant) * len(caller.versions) for variant in caller.loadable(gpus)] or [inf]


RULE = model_rule(ENTRY, _condition)
