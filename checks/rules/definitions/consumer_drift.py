"""The leak of the consumer count. `drift/` has the search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.memo import Memo
from stallproof.checks.rules.queue_policies import DELAY, restore_prefetching
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.variants import Hit, Inconclusive, in_each_model
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.edits import SetField
from stallproof.spec.results.findings import Fix, Level
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Batching, ModelConfig, System

if TYPE_CHECKING:
    from stallproof.checks.rules.drift.analysis import Drift

ENTRY = Entry(
    id="consumer-drift",
    level=Level.ERROR,
    summary="The batcher loses count of its idle instances, and uses ever fewer of them",
    cause="With a default timeout, a timeout override, max_queue_size or priority_levels, the batcher sends a batch "
    "only when it counts an idle instance. Each batch that it sends lowers that count by one, and each instance that "
    "becomes idle raises it by one. An instance can merge two waiting batches into one, and the count then stays one "
    "too low for good. It takes two or more instance threads, a batching delay, a max_batch_size above 1 and the rate "
    "limiter off, on a release from 23.08 to 26.07.",
    symptom="After bursts of traffic, requests queue while instances are idle. Throughput falls towards that of "
    "one instance and stays there until the model is unloaded. Readiness still answers 200.",
    cure="Upgrade to 26.08. Or set max_queue_delay_microseconds to 0: caps, timeouts and priorities stay, and batches "
    "form only from requests that already wait. Or remove the queue policy and priority_levels, so that the batcher "
    "no longer reads the count.",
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
    config, server = variant.config, deployment.repository.server
    batching = config.batching
    if server.limiter_on or not (batching and batching.prefetch_blockers and batching.delay_us and config.instances):
        return
    behaviour = deployment.behaviour_for(System({model.name: config}, server=server))
    drift = deployment.memo.once(_search, model.name, config, behaviour, deployment.memo)
    if isinstance(drift, Inconclusive):
        yield drift
    elif drift:
        blocker = batching.prefetch_blockers[0]
        unit = "instances" if drift.threads == len(config.instances) else "GPU threads"
        message = (
            f"{model.name} can decay from {drift.threads} usable {unit} to 1, until it is unloaded.\n"
            f"{blocker.rpartition('.')[2]} makes the batcher wait until it counts an idle instance. Each time that an "
            "instance takes two batches at once, that count stays one too low."
        )
        fixes = deployment.memo.once(_fixes, model.file, config, batching, behaviour, deployment.memo)
        yield Hit(f"dynamic_batching.{blocker}", message, fixes, counterexample=drift.run)


def _search(name: str, config: ModelConfig, behaviour: Behaviour, memo: Memo) -> "Drift | Inconclusive | None":
    from stallproof.checks.rules.drift.analysis import find_drift

    return find_drift(System({name: config}), name, behaviour, memo)


def _fixes(file: str, config: ModelConfig, batching: Batching, behaviour: Behaviour, memo: Memo) -> tuple[Fix, ...]:
    """Only those under which the search finds no decay."""
    from stallproof.checks.rules.drift.analysis import decays

    no_delay = Fix(
        "Set max_queue_delay_microseconds to 0. The queue policy stays; batches form only from requests that already "
        "wait.",
        (SetField(file, DELAY, "0"),),
    )
    prefetching = restore_prefetching(file, batching)
    cures = {
        no_delay: replace(batching, delay_us=0),
        prefetching: Batching(batching.preferred_sizes, batching.delay_us),
    }
    return tuple(
        fix for fix, cured in cures.items() if decays(replace(config, batching=cured), behaviour, memo) is False
    )


RULE = Rule(ENTRY, Deployment, _find)
