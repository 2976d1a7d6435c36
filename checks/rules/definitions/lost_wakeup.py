"""A batcher that misses the moment at which an instance falls idle."""

from collections.abc import Iterator, Sequence

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DELAY, first_cap, restore_prefetching
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.subsystems import thread_count
from stallproof.checks.rules.variants import Hit, in_each_model
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Finding, Fix, Level
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.config import ModelConfig, System
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="lost-wakeup",
    level=Level.WARNING,
    summary="With a queue policy, the batcher can sleep 500 ms beside an idle instance",
    cause="With a queue policy or priority_levels, the batcher waits for an idle instance. One that finishes wakes the "
    "batcher before it counts itself as idle, so a batcher that looks in between goes back to sleep. Usually the next "
    "request ends that sleep, and this is only a note. But a request that a full queue refuses wakes nobody, so it is "
    "a warning for a single instance behind max_queue_size.",
    symptom="Now and then a request waits an extra 500 ms, most visibly at the end of a burst. One instance whose "
    "queue is full can serve as little as half of what it could, while it refuses the rest.",
    cure="Run a second instance, whose answers also wake the batcher. Give the server cores of its own. Or remove the "
    "queue policy and priority_levels, and limit the load in front of the server.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        max_batch_size: 4
        instance_group { count: 1 kind: KIND_CPU }
        dynamic_batching { default_queue_policy { max_queue_size: 12 } }
        """,
        ("default_queue_policy { max_queue_size: 12 } ", ""),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    """A model that gets the warning for some number of GPUs gets no note for the others."""
    if not deployment.has(ReleaseTrait.CONSUMER_GATE) or Patch.WAKE_AFTER_IDLE in deployment.patches:
        return
    grave = list(in_each_model(RULE, deployment, _behind_a_full_queue))
    warned = {result.models[0] for result in grave if isinstance(result, Finding)}
    yield from grave
    yield from (result for result in in_each_model(RULE, deployment, _now_and_then) if result.models[0] not in warned)


def _is_exposed(model: Model, config: ModelConfig) -> bool:
    """An engine takes each request off the queue at once, so there the queue is not what fills."""
    return not model.engine and bool(config.batching and first_cap(config)) and thread_count(config) == 1


def _behind_a_full_queue(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    config, server = variant.config, deployment.repository.server
    if not (config.batching and (cap := first_cap(config)) and _is_exposed(model, config)):
        return
    if not all(_is_exposed(model, each.config) for each in model.variants[variant.gpus] if not each.refusals):
        # The rule stays open whatever a run shows, and a template has hundreds of variants to run.
        yield Hit(f"{cap.setting}.max_queue_size", "", "")
        return
    from stallproof.checks.rules.races import lost_wakeup

    behaviour = deployment.behaviour_for(System({model.name: config}, server=server))
    if not (run := deployment.memo.once(lost_wakeup, model.name, config, cap.priority, server.limiter_on, behaviour)):
        return
    removal = restore_prefetching(model.file, config.batching)
    yield Hit(
        f"{cap.setting}.max_queue_size",
        f"When its queue is full, {model.name} can stand idle for 500 ms at a time, and refuse requests meanwhile.\n"
        "Its one instance wakes the batcher just before it counts as idle, so the batcher may go back to sleep. The "
        "next request would end that sleep, but one that max_queue_size refuses does not.",
        (removal,) if config.device_blocking else (_second_instance(model, config, deployment), removal),
        counterexample=run,
    )


def _second_instance(model: Model, config: ModelConfig, deployment: Deployment) -> Fix:
    words = "Run a second instance, whose answers also wake the batcher. The cap stays; it takes memory."
    changes = [model.set_field("instance_group.0.count", 2)]
    if config.delay_us and config.max_batch_size > 1 and not deployment.repository.server.limiter_on:
        words += f" Before {ReleaseTrait.CONSUMER_LEAK.until}, also set the delay to 0, or merges leak that instance."
        if deployment.has(ReleaseTrait.CONSUMER_LEAK):
            changes.append(model.set_field(DELAY, 0))
    # With a second group, the first may be the passive one.
    return Fix(words, () if "instance_group.1" in model.lines else tuple(changes))


def _now_and_then(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    batching = variant.config.batching
    if batching and (blockers := batching.prefetch_blockers):
        fix = "Give the server cores of its own, which keeps every setting. Or do without those settings."
        yield Hit(f"dynamic_batching.{blockers[0]}", _message([model.name]), fix, level=Level.NOTE)


def _message(models: Sequence[str]) -> str:
    return (
        f"On contended cores, the batcher of {some(models)} can sleep 500 ms beside an idle instance, since a queue "
        "policy or priority_levels makes it wait for one."
    )


RULE = Rule(ENTRY, Deployment, _find, note_for_all=_message)
