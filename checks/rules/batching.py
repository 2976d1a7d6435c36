"""The rules over one model's batcher."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from stallproof.checks.rules.decide import Hit
from stallproof.checks.rules.words import counted, duration
from stallproof.spec.inputs.deployment import Gap, Model, Unknown, Variant
from stallproof.spec.inputs.scenario import Outcome, Request, Scenario
from stallproof.spec.results.findings import Analysis
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, ServerConfig, System

DELAY = "dynamic_batching.max_queue_delay_microseconds"
DEFAULT_POLICY = "dynamic_batching.default_queue_policy"
LEVEL_POLICIES = "dynamic_batching.priority_queue_policy"
LONG_IDLE_US = 600_000_000
# Longer waits are cut to this before they are simulated, which keeps their order.
_LONGEST_WAIT_US = 60_000_000


def drift(model: Model, variant: Variant, server: ServerConfig, behaviour: Behaviour) -> Iterator[Hit]:
    if not variant.config.batching or not variant.config.instances:
        return
    analysis = _drift_analysis(model.name, variant.config, server, behaviour)
    for fault in analysis.faults:
        yield Hit(fault.rule, fault.setting, fault.message, fault.fix, counterexample=fault.counterexample)
    for doubt in analysis.doubts:
        yield Hit(doubt.rule, "", "", "", depends_on=(Unknown(Gap.SEARCH, model.name, model.file, None, doubt.reason),))


@lru_cache(maxsize=256)
def _drift_analysis(name: str, config: ModelConfig, server: ServerConfig, behaviour: Behaviour) -> Analysis:
    """Many of a model's variants have the same config."""
    from stallproof.checks.rules.drift.analysis import find_drift

    return find_drift(System({name: config}, server=server), name, behaviour)


def policies_in_force(batching: Batching) -> Iterator[tuple[int, QueuePolicy, str]]:
    """Each queue policy that some request can get, with such a request's priority and the policy's field."""
    own = dict(batching.level_policies) if batching.priority_levels else {}
    free = next(level for level in range(1, len(own) + 2) if level not in own)
    if free <= batching.priority_levels or not own:
        yield free if own else 0, batching.default_policy, DEFAULT_POLICY
    for level, policy in own.items():
        yield level, policy, f"{LEVEL_POLICIES}.level {level}.value"


def timeout_below_delay(name: str, variant: Variant, behaviour: Behaviour) -> Iterator[Hit]:
    batching = variant.config.batching
    if not batching:
        return
    for level, policy, setting in policies_in_force(batching):
        timeout, delay = policy.timeout_us, batching.delay_us
        lone = Batching(
            batching.preferred_sizes,
            min(delay, 2 * _LONGEST_WAIT_US),
            default_policy=replace(policy, timeout_us=min(timeout, _LONGEST_WAIT_US)),
        )
        if 0 < timeout <= delay and _times_out(ModelConfig(variant.config.max_batch_size, batching=lone), behaviour):
            who = f"A lone request to {name}" + ("" if setting == DEFAULT_POLICY else f" at priority {level}")
            yield Hit(
                "timeout-below-delay",
                f"{setting}.default_timeout_microseconds",
                f"{who} times out on an idle server.\n"
                f"The batcher waits {duration(delay)} for a fuller batch, and the timeout is {duration(timeout)}.",
                f"Set max_queue_delay_microseconds to {timeout // 5} or less. The timeout stays; batches are smaller "
                f"in light traffic. Or raise the timeout well above {delay}, and requests wait longer.",
                subject=setting,
            )


@lru_cache(maxsize=1024)
def _times_out(config: ModelConfig, behaviour: Behaviour) -> bool:
    from stallproof.checks.harness.simulator import simulate

    assert config.batching is not None
    until_ms = config.batching.delay_us / 1000 + 3000
    system = System({"model": replace(config, instances=(Instance(),))})
    run = simulate(Scenario(system, (Request("lone", 0, "model"),), until_ms, behaviour=behaviour))
    return run.observed["lone"].outcome is Outcome.TIMEOUT


def ineffective_settings(name: str, variant: Variant) -> Iterator[Hit]:
    for setting, effect, fix in _ineffective(variant.config):
        field = setting.rpartition(".")[2]
        yield Hit("ineffective-setting", setting, f"{field} does nothing in {name}: {effect}.", fix, subject=setting)


def _ineffective(config: ModelConfig) -> Iterator[tuple[str, str, str]]:
    batching = config.batching
    if not batching:
        return
    if batching.delay_us and config.max_batch_size <= 1:
        fix = "Remove the delay, or raise max_batch_size if the model can take batches."
        yield DELAY, f"with max_batch_size {config.max_batch_size}, each request leaves alone and at once", fix
    if not batching.priority_levels:
        fix = "Remove it, or set priority_levels and default_priority_level, which turns prefetching off."
        if batching.level_policies:
            yield LEVEL_POLICIES, "priority_levels is not set", fix
        elif batching.default_priority:
            yield "dynamic_batching.default_priority_level", "priority_levels is not set", fix
    in_force = list(policies_in_force(batching))
    if batching.default_policy != QueuePolicy() and all(setting != DEFAULT_POLICY for *_, setting in in_force):
        fix = "Copy its fields into the levels' policies, which inherit nothing, or remove it."
        yield DEFAULT_POLICY, "every priority level has a policy of its own", fix
    for _, policy, setting in in_force:
        fix = "Set default_timeout_microseconds to the longest wait that you allow, or remove this setting."
        if policy.allow_override and not policy.timeout_us:
            effect = "a request's own timeout counts only below the default timeout, which is 0"
            yield f"{setting}.allow_timeout_override", effect, fix
        if policy.delay_on_timeout and not policy.timeout_us:
            yield f"{setting}.timeout_action", "with no default timeout, no request ever expires", fix


def sequence_slots(name: str, variant: Variant) -> Iterator[Hit]:
    if (sequences := variant.sequences) and sequences.idle_us >= LONG_IDLE_US:
        yield Hit(
            "sequence-slot-held",
            "sequence_batching.max_sequence_idle_microseconds",
            f"Abandoned sequences can lock new ones out of {name} for {duration(sequences.idle_us)}.\n"
            f"It has {counted(sequences.slots, 'slot')}, and a sequence that is never ended keeps one for that long.",
            "Lower max_sequence_idle_microseconds to the longest pause of a live client, such as 60000000 (1 min). "
            "A client that pauses for longer loses its state.",
        )
