"""Runs every rule on one repository."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from stallproof.checks.rules.batching import drift, ineffective_settings, sequence_slots, timeout_below_delay
from stallproof.checks.rules.callers import batch_never_fills, callers_by_callee
from stallproof.checks.rules.deadlocks.rule import hangs
from stallproof.checks.rules.decide import Hit, Open, Result, decide
from stallproof.checks.rules.ensembles import ensemble_queue_hang, overlapped_steps
from stallproof.checks.rules.limiter import Pools, idle_instances, limited_models, limiter_left_off
from stallproof.checks.rules.loading import LOAD_ERROR, load_errors, missing_callees, no_active_instance
from stallproof.checks.rules.notes import grouped_notes, model_notes
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.deployment import Model, Repository, Variant
from stallproof.spec.results.findings import Finding, NotModelled
from stallproof.spec.triton.behaviour import ENSEMBLE_HANG_FIXED_IN, Behaviour


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]
    opens: tuple[Open, ...]
    not_modelled: tuple[NotModelled, ...]


def judge(repository: Repository, behaviour: Behaviour) -> Judgement:
    limited = limited_models(repository)
    results = [*_ModelRules(repository, behaviour).results(), *hangs(repository, behaviour, bool(limited))]
    if not repository.server.limiter_on and repository.checked & limited.keys():
        results.append(limiter_left_off(repository, limited, _with_limiter_on(repository, behaviour)))
    # A model that is only called matters where it does not load, or where nothing is known of it.
    asked = [
        result
        for result in results
        if repository.checked.intersection(result.models)
        or (repository.reached.intersection(result.models) and (isinstance(result, Open) or result.rule == LOAD_ERROR))
    ]
    return Judgement(
        tuple(grouped_notes([result for result in asked if isinstance(result, Finding)])),
        tuple(dict.fromkeys(result for result in asked if isinstance(result, Open))),
        tuple(_not_modelled(repository)),
    )


class _ModelRules:
    def __init__(self, repository: Repository, behaviour: Behaviour) -> None:
        self.repository = repository
        self.behaviour = behaviour
        self.pools = Pools(repository) if repository.server.limiter_on else None
        self.callers = callers_by_callee(repository)
        self.overlaps = overlapped_steps(repository) if behaviour.release < ENSEMBLE_HANG_FIXED_IN else {}

    def results(self) -> Iterator[Result]:
        repository = self.repository
        for name in sorted(repository.reached):
            model = repository.models[name]
            yield from load_errors(model)
            yield from (Open(rule, (name,), each) for each in model.opaque for rule in (LOAD_ERROR, "consumer-drift"))
            if repository.complete:
                yield from missing_callees(model, repository)
            if model.steps is None:
                yield from decide(model, partial(self.hits, model))
            elif repository.complete:
                yield from (Open(LOAD_ERROR, (name,), unknown) for unknown in model.unresolved)

    def hits(self, model: Model, variant: Variant) -> Iterator[Hit]:
        name = model.name
        yield from no_active_instance(name, variant)
        yield from drift(model, variant, self.repository.server, self.behaviour)
        yield from ensemble_queue_hang(name, variant, self.overlaps)
        if self.pools:
            yield from idle_instances(model, variant, self.pools, self.behaviour)
        yield from timeout_below_delay(name, variant, self.behaviour)
        yield from batch_never_fills(name, variant, self.callers)
        yield from ineffective_settings(name, variant)
        yield from sequence_slots(name, variant)
        yield from model_notes(model, variant, self.behaviour)


def _with_limiter_on(repository: Repository, behaviour: Behaviour) -> list[str]:
    """What is not wrong now and would be then."""
    brought = [f"a {LOAD_ERROR} in {name}" for name in repository.refused_with_limiter]
    models = {name: model for name, model in repository.models.items() if name not in repository.refused_with_limiter}
    server = replace(repository.server, limiter_on=True)
    results: list[Result] = []
    for gpus in repository.gpus:
        turned_on = replace(repository, models=models, checked=frozenset(models), server=server, gpus=(gpus,))
        results += (result for result in hangs(turned_on, behaviour, has_resources=True) if result.rule != "call-cycle")
        if any(isinstance(result, Finding) for result in results):
            break  # one is warning enough, and a search is dear
    for result in sorted(results, key=lambda result: isinstance(result, Open)):
        brought.append(f"a {'possible ' * isinstance(result, Open)}{result.rule} ({some(result.models)})")
    return brought


def _not_modelled(repository: Repository) -> Iterator[NotModelled]:
    for name in sorted(repository.checked):
        model = repository.models[name]
        if any(variants[0].sequences for variants in model.variants.values()):
            reason = "A sequence batcher's scheduling is not modelled; its config and its slots are checked."
            yield NotModelled((name,), model.file, reason)
        if model.engine:
            reason = f"{model.engine} keeps its own queue, so Triton's caps, timeouts and queue metrics see little."
            yield NotModelled((name,), model.file, reason)
