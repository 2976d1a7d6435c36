"""A queue timeout that ends before the batching delay does."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DEFAULT_POLICY, DELAY, policies_in_force
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.checks.rules.words import duration
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.inputs.scenario import Outcome, Request, Scenario
from stallproof.spec.results.findings import Fix, Level
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, System

ENTRY = Entry(
    id="timeout-below-delay",
    level=Level.WARNING,
    summary="A lone request times out before its batch leaves",
    cause="The batcher holds a request for max_queue_delay_microseconds in the hope of a fuller batch, and the "
    "queue's timeout rejects it before that.",
    symptom="Requests fail with a timeout on an idle server, and succeed under load.",
    cure="Set the delay well below the timeout, which gives smaller batches in light traffic, or raise the "
    "timeout above the delay.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        max_batch_size: 8
        instance_group { count: 1 kind: KIND_CPU }
        dynamic_batching {
          max_queue_delay_microseconds: 100000
          default_queue_policy { default_timeout_microseconds: 50000 }
        }
        """,
        ("max_queue_delay_microseconds: 100000", "max_queue_delay_microseconds: 10000"),
    ),
)

# Longer waits are cut to this before they are simulated, which keeps their order.
_LONGEST_WAIT_US = 60_000_000


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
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
        config = ModelConfig(variant.config.max_batch_size, batching=lone)
        if not 0 < timeout <= delay:
            continue
        if deployment.memo.once(_times_out, config, deployment.behaviour_for(System({"model": config}))):
            who = f"A lone request to {model.name}" + ("" if setting == DEFAULT_POLICY else f" at priority {level}")
            yield Hit(
                f"{setting}.default_timeout_microseconds",
                f"{who} times out on an idle server.\n"
                f"The batcher waits {duration(delay)} for a fuller batch, and the timeout is {duration(timeout)}.",
                (
                    Fix(
                        f"Set max_queue_delay_microseconds to {timeout // 5} or less. The timeout stays; batches are "
                        "smaller in light traffic.",
                        (model.set_field(DELAY, timeout // 5),),
                    ),
                    Fix(f"Raise the timeout well above {delay}, and requests wait longer."),
                ),
                subject=setting,
            )


def _times_out(config: ModelConfig, behaviour: Behaviour) -> bool:
    from stallproof.checks.harness.simulator import simulate

    assert config.batching is not None
    until_ms = config.batching.delay_us / 1000 + 3000
    system = System({"model": replace(config, instances=(Instance(),))})
    run = simulate(Scenario(system, (Request("lone", 0, "model"),), until_ms, behaviour=behaviour))
    return run.observed["lone"].outcome is Outcome.TIMEOUT


RULE = model_rule(ENTRY, _condition)
