"""The leak of the consumer count. `drift/` has the search."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.variants import Hit, Inconclusive, in_each_model
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Level
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.config import Batching, ModelConfig, System

ENTRY = Entry(
    id="consumer-drift",
    level=Level.ERROR,
    summary="Merges leak the consumer count, and usable instances decay",
    cause="Each payload lowers its queue's count of waiting instances, and nothing gives that back when an "
    "instance merges the payload into another. A default timeout, a timeout override, max_queue_size or "
    "priority_levels turns prefetching off, and the batcher then dispatches only while the count is above 0. "
    "It takes two or more instance threads, a batching delay, a max_batch_size above 1 and the rate limiter "
    "off, on release 23.08 or later.",
    symptom="After bursts of traffic, requests queue while instances are idle. Throughput falls towards that of "
    "one instance and stays there until the model is unloaded. Readiness still answers 200.",
    cure="Set max_queue_delay_microseconds to 0: caps, timeouts and priorities stay, and batches form only from "
    "requests that already wait. Or remove the settings that turn prefetching off, or run a server with the "
    "credit-merges patch.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        max_batch_size: 8
        instance_group { count: 4 kind: KIND_CPU }
        dynamic_batching {
          max_queue_delay_microseconds: 2000
          default_queue_policy { max_queue_size: 64 }
        }
        """,
        ("max_queue_delay_microseconds: 2000", "max_queue_delay_microseconds: 0"),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    for model in deployment.models():
        yield from RULE.left_open([model.name], model.opaque)
    yield from in_each_model(RULE, deployment, _condition)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit | Inconclusive]:
    batching = variant.config.batching
    if batching and batching.prefetch_blockers and variant.config.instances:
        yield from filter(None, [deployment.memo.once(_search, model.name, variant.config, batching, deployment)])


def _search(name: str, config: ModelConfig, batching: Batching, deployment: Deployment) -> Hit | Inconclusive | None:
    from stallproof.checks.rules.drift.analysis import Drift, find_drift

    system = System({name: config}, server=deployment.repository.server)
    drift = find_drift(system, name, deployment.behaviour, deployment.memo)
    if not isinstance(drift, Drift):
        return drift
    blocker = batching.prefetch_blockers[0]
    unit = "instances" if drift.threads == len(config.instances) else "GPU threads"
    message = (
        f"{name} can decay from {drift.threads} usable {unit} to 1, until it is unloaded.\n"
        f"{blocker.rpartition('.')[2]} turns prefetching off, so dispatch waits on a count that each merge lowers."
    )
    return Hit(f"dynamic_batching.{blocker}", message, _fix(config, batching, deployment), counterexample=drift.run)


def _fix(config: ModelConfig, batching: Batching, deployment: Deployment) -> str:
    """Offers only the cures under which the search finds no decay."""
    from stallproof.checks.rules.drift.analysis import decays

    behaviour = deployment.behaviour
    blockers = ", ".join(name.rpartition(".")[2] for name in batching.prefetch_blockers)
    prefetching = Batching(batching.preferred_sizes, batching.delay_us)
    cures = (
        (
            "set max_queue_delay_microseconds to 0. The queue policy stays; batches form only from requests that "
            "already wait.",
            replace(config, batching=replace(batching, delay_us=0)),
            behaviour,
        ),
        (
            f"remove {blockers}. The delay stays; the queue loses that limit.",
            replace(config, batching=prefetching),
            behaviour,
        ),
        ("run a server built with credit-merges (core#509).", config, behaviour.plus(Patch.CREDIT_MERGES)),
    )
    text = "\nOr ".join(cure for cure, cured, patched in cures if decays(cured, patched, deployment.memo) is False)
    return text[:1].upper() + text[1:]


RULE = Rule(ENTRY, Deployment, _find)
