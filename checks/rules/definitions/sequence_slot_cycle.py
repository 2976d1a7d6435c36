"""Sequences that each hold the slot that another waits for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import NamedTuple

from stallproof.checks.rules.definitions._examples import CHECK, in_a_row, sequence_model
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.stalls.search import stalls_of
from stallproof.checks.rules.stalls.steps import (
    FlatStep,
    ensembles_in,
    idle_ms,
    last_of,
    lone_delay_us,
    longest_wait_ms,
    sequence_steps,
    with_own_copy,
    with_step,
)
from stallproof.checks.rules.stalls.suspects import Cure, StallKind, StallTrial, Suspect, conversation
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.inputs.scenario import Request
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.config import ModelConfig, System
from stallproof.spec.triton.config_text import quoted

ENTRY = Entry(
    id="sequence-slot-cycle",
    level=Level.WARNING,
    summary="Sequences take the slots of two models in opposite orders, and wait for each other",
    cause="A sequence keeps its slot in one model while it waits for a slot in the next. If one ensemble passes "
    "through two sequence models in one order and another in the opposite order, each group of clients can hold all "
    "the slots that the other needs. A longer ring does the same. So do two sequence models on parallel branches of "
    "one ensemble, if a step before one of them lets requests overtake each other.",
    symptom="When several sequences start together, all stop for the length of the idle timeout, and are then lost, "
    "with an error that asks for the START flag.",
    cure="Pass through the sequence models in one order everywhere, or give one ensemble its own copy of a model.",
    example=Example(
        files={
            "models/phone_call/config.pbtxt": in_a_row("echo_cancel", "denoise"),
            "models/meeting/config.pbtxt": in_a_row("denoise", "echo_cancel"),
            "models/denoise/config.pbtxt": sequence_model(slots=2),
            "models/echo_cancel/config.pbtxt": sequence_model(slots=2),
        },
        cure={"models/meeting/config.pbtxt": in_a_row("echo_cancel", "denoise")},
        args=CHECK,
    ),
)
LONGEST_RUN_MS = 200


class _Order(NamedTuple):
    """In this ensemble, a sequence holds a slot of `held` while it waits for one of `wanted`."""

    ensemble: str
    held: FlatStep
    wanted: FlatStep


def _suspects(system: System) -> Iterator[Suspect]:
    orders: dict[str, dict[str, _Order]] = defaultdict(dict)
    for name, _ in ensembles_in(system):
        steps = sequence_steps(system, name)
        if len({step.model for step in steps}) < len(steps):
            continue  # a model in two steps is a fault of its own
        for first, second in permutations(steps, 2):
            if first in second.before:
                orders[first.model].setdefault(second.model, _Order(name, first, second))
            elif second not in first.before and first.path[0] != second.path[0]:
                yield from _on_parallel_branches(name, first, second)
    in_a_ring: set[str] = set()
    for model in sorted(orders):
        if model not in in_a_ring and (ring := _shortest_ring(orders, model)):
            in_a_ring.update(order.held.model for order in ring)
            yield _across_ensembles(ring)


def _shortest_ring(orders: Mapping[str, Mapping[str, _Order]], start: str) -> list[_Order] | None:
    ways: dict[str, list[_Order]] = {start: []}
    reached = [start]
    for model in reached:
        for wanted, order in orders.get(model, {}).items():
            if wanted == start:
                return [*ways[model], order]
            if wanted not in ways:
                ways[wanted] = [*ways[model], order]
                reached.append(wanted)
    return None


def _across_ensembles(ring: Sequence[_Order]) -> Suspect:
    name, held, wanted = ring[-1]
    models = [order.held.model for order in ring]
    ensembles = [order.ensemble for order in ring]
    told = "; ".join(f"{each.ensemble} takes {each.held.model} before {each.wanted.model}" for each in ring)
    cures = [
        Cure(
            f"Give {name} its own copy of {wanted.model}, under another name. The copy takes memory.",
            lambda system: with_own_copy(system, name, wanted.path),
        )
    ]
    if len(held.path) == len(wanted.path) == 1:
        swapped = f"Have {name} pass through {wanted.model} before {held.model}, if the models allow that order."
        pairs = ((held, wanted), (wanted, held))
        edits = tuple((name, _name_field(step), quoted(other.model)) for step, other in pairs)
        cures.append(Cure(swapped, partial(_swapped, ring[-1]), edits))
    return Suspect(
        nodes=(name, *models, *ensembles),
        subject=" ".join(sorted(models)),
        setting=_name_field(wanted),
        message=f"Sequences to {some(ensembles)} can wait for each other's slots, until all are lost.\n{told}. It "
        f"takes {sum(order.held.slots for order in ring)} sequences that start together.",
        trials=partial(_all_at_once, ring),
        cures=cures,
    )


def _name_field(step: FlatStep) -> str:
    return f"ensemble_scheduling.step.{step.path[0]}.model_name"


def _swapped(order: _Order, system: System) -> System:
    system = with_step(system, order.ensemble, order.held.path[0], order.wanted.model)
    return with_step(system, order.ensemble, order.wanted.path[0], order.held.model)


def _short_run_ms(steps: Sequence[FlatStep]) -> float:
    """Long enough for a real server to keep the order, and far too short to lose a sequence by itself."""
    return min(LONGEST_RUN_MS, *(idle_ms(step.config) / 8 for step in steps))


def _all_at_once(ring: Sequence[_Order]) -> Iterator[StallTrial]:
    """Each ensemble's clients fill the slots of one model at the same moment."""
    run_ms = _short_run_ms([order.held for order in ring])
    filled_ms = max(longest_wait_ms(order.held.before) for order in ring)
    clients = [order for order in ring for _ in range(order.held.slots)]
    requests: list[Request] = []
    for number, (ensemble, held, _) in enumerate(clients, 1):
        at_ms = filled_ms - longest_wait_ms(held.before)
        requests += conversation(number, ensemble, [at_ms, at_ms + run_ms], [(held.model, run_ms)])
    yield StallTrial(tuple(requests))


def _on_parallel_branches(name: str, late: FlatStep, prompt: FlatStep) -> Iterator[Suspect]:
    """Clients reach `prompt` in the order in which they came, and may reach `late` in another."""
    reordering = [step for step in late.before - prompt.before if _can_reorder(step.config)]
    if not reordering:
        return
    overtaken_in = last_of(reordering)
    yield Suspect(
        nodes=(name, late.model, prompt.model, overtaken_in.model),
        subject=" ".join(sorted((late.model, prompt.model))),
        setting=_name_field(late),
        message=f"Sequences to {name} can wait for each other's slots, until all are lost.\n{late.model} and "
        f"{prompt.model} are on parallel branches. Requests can overtake each other in {overtaken_in.model}, so some "
        "sequences get the slots of the one, and others those of the other.",
        trials=partial(_overtaking, name, late, prompt, overtaken_in),
        cures=[
            Cure(
                f"Have {prompt.model} read an output of {late.model}, so that every sequence takes their slots in one "
                "order. Requests take longer.",
                lambda system: with_step(system, name, prompt.path[0], after=[late.path[0]]),
            )
        ],
    )


def _can_reorder(config: ModelConfig) -> bool:
    has_levels = config.batching is not None and config.batching.priority_levels > 1
    return has_levels or (len(config.instances) > 1 and not config.preserve_ordering)


def _overtaking(name: str, late: FlatStep, prompt: FlatStep, overtaken_in: FlatStep) -> Iterator[StallTrial]:
    """The first clients fill `prompt` and are slow in the other branch, where the next pass them and fill `late`."""
    beat_ms, model = _short_run_ms([late, prompt]), overtaken_in.model
    delay_ms = lone_delay_us(overtaken_in.config) / 1000
    levels = overtaken_in.config.batching.priority_levels if overtaken_in.config.batching else 0

    def clients(first_ms: float, next_ms: float) -> list[Request]:
        slow = [(model, 2 * (beat_ms + delay_ms))]
        first = (conversation(n + 1, name, [first_ms, first_ms + beat_ms], slow) for n in range(prompt.slots))
        rest = (conversation(prompt.slots + n + 1, name, [next_ms, next_ms + beat_ms]) for n in range(late.slots))
        return [
            *(replace(request, priority=levels) for each in first for request in each),
            *(replace(request, priority=min(levels, 1)) for each in rest for request in each),
        ]

    yield StallTrial(tuple(clients(0, beat_ms + delay_ms)))
    if overtaken_in.config.batching:
        # Behind busy instances, the first clients share a batch, or are passed by those of a higher priority.
        full, count = max(1, overtaken_in.config.max_batch_size), len(overtaken_in.config.instances)
        busy = [Request(f"busy{n + 1}", 0, model, full, 2 * beat_ms) for n in range(count)]
        yield StallTrial((*busy, *clients(beat_ms / 2, beat_ms if levels > 1 else 3 * beat_ms + delay_ms)))


def _find(deployment: Deployment) -> Iterator[Result]:
    return stalls_of(StallKind(_suspects), RULE, deployment)


RULE = Rule(ENTRY, Deployment, _find)
