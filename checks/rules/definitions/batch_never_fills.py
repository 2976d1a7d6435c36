"""A batch that the model's known callers can never fill."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import floor, inf
from typing import NamedTuple

from stallproof.checks.rules.definitions._examples import (
    calling,
    edited,
)
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DELAY
from stallproof.checks.rules.sequence_fields import CANDIDATES, UTILIZATION, delay_field
from stallproof.checks.rules.stalls.steps import lone_delay_us, slots_of, steps_before
from stallproof.checks.rules.variants import Hit, model_rule, unknowns_affecting
from stallproof.checks.rules.wiring import Wiring
from stallproof.checks.rules.words import counted, duration, some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Repository, Unknown, Variant
from stallproof.spec.results.findings import Fix, Level
from stallproof.spec.triton.config import Oldest

ENTRY = Entry(
    id="batch-never-fills",
    level=Level.WARNING,
    summary="The known callers can never have enough calls in flight to fill a batch",
    cause="The model's callers wait for each call, and have fewer instances than it has places in a batch. This is "
    "reported for an engine that serves many requests side by side, and for a dynamic batcher whose delay is 10 ms or "
    "more, or is not set. A sequence batcher with such a delay is reported if it has fewer candidates than its "
    "smallest preferred size, or if earlier steps admit fewer sequences than its minimum_slot_utilization asks for. "
    "Clients that use the model directly are not counted.",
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
    if variant.config.sequences:
        yield from _too_few_sequences(model, variant, known, deployment)
    elif known and (hit := _sits_out_the_delay(model, variant, known) or _takes_turns(model, variant, known)):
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
        _more_instances(known, config.preferred_sizes[0] if config.max_batch_size else 2),
        others=tuple(caller.name for caller in known if caller.name != name),
        depends_on=short.depends_on,
    )


def _more_instances(callers: Sequence[Model], count: int) -> tuple[Fix, ...]:
    """It is an edit only where there is just one group of instances to enlarge."""
    if len(callers) > 1 or "instance_group.1" in callers[0].lines:
        return (Fix(_MORE_CALLS),)
    edit = callers[0].set_field("instance_group.0.count", count)
    return (
        Fix(f"Give {callers[0].name} {count} instances, which takes memory.", (edit,)),
        Fix("Send its calls together with async_exec."),
    )


def _too_few_sequences(model: Model, variant: Variant, known: Sequence[Model], deployment: Deployment) -> Iterator[Hit]:
    """A batch holds one request of each sequence, so it is no larger than the sequences that one instance can have."""
    name, config = model.name, variant.config
    assert config.sequences
    if config.delay_us < NOTICEABLE_DELAY_US or not lone_delay_us(config):
        return
    setting = delay_field(config)
    opening = f"Every batch of {name} waits out its whole {duration(config.delay_us)} delay, as it can never fill."
    no_delay = "Remove max_queue_delay_microseconds; batches then form only from requests that already wait."
    if isinstance(config.sequences.strategy, Oldest):
        slots, target = config.slots_per_instance, config.preferred_sizes[0]
        if slots < target:
            more = f"Raise max_candidate_sequences to {target}; the model must have memory for that many sequences."
            yield Hit(
                setting,
                f"{opening}\nIt waits for {target}, and takes one request from each of its "
                f"{counted(slots, 'candidate sequence')}.",
                (Fix(more, (model.set_field(CANDIDATES, target),)), Fix(no_delay)),
            )
        return
    fewest, most, limits = _admitted_to(name, variant.gpus, deployment)
    if 0 < fewest < (target := config.ready_slots_wanted):
        reachable = floor(100 * fewest / len(config.instances) / config.slots_per_instance) / 100
        edits = (
            model.set_field(UTILIZATION, reachable or None),
            *([] if reachable else [model.set_field(setting, None)]),
        )
        yield Hit(
            setting,
            f"{opening}\nIt waits for {target} of its {config.slots_per_instance} slots, and "
            f"{some(each.name for each in limits)} can bring only {counted(int(min(most, target - 1)), 'sequence')} "
            f"at a time. {_CLIENTS}",
            (
                Fix(f"Lower minimum_slot_utilization to {reachable:g}; batches are no larger than that now.", edits),
                Fix(f"Let {some(each.name for each in limits)} take more sequences, which takes memory."),
            ),
            others=tuple(dict.fromkeys(each.name for each in (*limits, *known) if each.name != name)),
            depends_on=tuple(
                u for each in limits for u in (unknowns_affecting(each, _slots) if most >= target else each.opaque)
            ),
        )


class _Admitted(NamedTuple):
    """How many sequences can have a request at a model, with the unknowns at their lowest and at their highest."""

    fewest: float = inf
    most: float = inf
    set_by: tuple[Model, ...] = ()


def _admitted_to(name: str, gpus: int, deployment: Deployment) -> _Admitted:
    """From all the callers and ensembles that use the model. With none, clients can bring any number."""
    users = deployment.derived(_callers_by_callee).get(name, ())
    bounds = [_sequences_from(user, name, gpus, deployment) for user in users] or [_Admitted()]
    limits = tuple(model for each in bounds for model in each.set_by)
    return _Admitted(sum(each.fewest for each in bounds), sum(each.most for each in bounds), limits)


def _sequences_from(user: Model, name: str, gpus: int, deployment: Deployment) -> _Admitted:
    """An ensemble brings no more than its own users do, nor than its narrowest sequence step before this one."""
    if user.steps is None:
        bounds = _in_flight(user, name, gpus, _calls)
        slots = [_slots(each) or inf for each in user.loadable(gpus)] or [inf]
        return _Admitted(min(*bounds, *slots), min(max(bounds), max(slots)), (user,))
    wiring = deployment.derived(Wiring)
    ensemble = wiring.ensembles.get(user.name)
    numbers = [n for n, step in enumerate(ensemble.steps) if step.model == name] if ensemble else []
    if not ensemble or len(numbers) != 1:
        return _Admitted()
    limits = [_admitted_to(user.name, gpus, deployment)]
    for node in wiring.reached_by_steps(ensemble.steps[n].model for n in steps_before(ensemble)[numbers[0]]):
        if slots := [_slots(each) for each in wiring.variants(node, gpus) if each.config.sequences]:
            limits.append(_Admitted(min(slots), max(slots), (wiring.owners[node],)))
    return min(limits, key=lambda each: (each.most, [model.name for model in each.set_by]))


def _slots(variant: Variant) -> float:
    return slots_of(variant.config)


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
