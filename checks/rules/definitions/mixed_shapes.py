"""A batcher that forgets to test shapes, and hands the backend unlike ones in one batch."""

from collections.abc import Iterator
from dataclasses import replace

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DELAY, policies_in_force
from stallproof.checks.rules.variants import Hit, model_rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Fix, Level
from stallproof.spec.results.run import Run
from stallproof.spec.triton.config import ModelConfig, System

ENTRY = Entry(
    id="mixed-shapes",
    level=Level.WARNING,
    summary="Requests of unlike shapes can share a batch",
    cause="The batcher compares each request's shapes with those of the first in its batch. If it is holding a request "
    "back when an instance takes the batch before, and that request has a queue timeout, the new batch never learns "
    "its shapes and accepts any. It takes an input that varies in size or is optional, a queue timeout, a batching "
    "delay, a preferred size below the largest, and two or more instances.",
    symptom="Under bursts, the backend now and then gets a batch whose requests differ in shape. What it does with one "
    "is up to the backend.",
    cure="Keep only the largest preferred_batch_size, or set the delay to 0, or pad all requests to one size.",
    example=one_config(
        "embedder",
        """
        backend: "python"
        max_batch_size: 8
        input { name: "TOKENS" data_type: TYPE_INT64 dims: [-1] }
        instance_group { count: 2 kind: KIND_CPU }
        dynamic_batching {
          preferred_batch_size: [2, 8]
          max_queue_delay_microseconds: 20000
          default_queue_policy { default_timeout_microseconds: 2000000 }
        }
        """,
        ("[2, 8]", "[8]"),
        args=("--triton-version=26.08",),
    ),
)
PREFERRED = "dynamic_batching.preferred_batch_size"


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    config, batching = variant.config, variant.config.batching
    if model.engine or not (batching and config.variable_shape and batching.delay_us and config.instances):
        return
    timed = next((each for each in policies_in_force(batching) if each.policy.timeout_us), None)
    if not timed or len(config.preferred_sizes) < 2:
        return

    def run_on(config: ModelConfig) -> Run | None:
        from stallproof.checks.rules.races import stale_scan

        server = deployment.repository.server
        behaviour = deployment.behaviour_for(System({model.name: config}, server=server))
        return deployment.memo.once(stale_scan, model.name, config, timed.priority, server.limiter_on, behaviour)

    if not (run := run_on(config)):
        return
    largest = config.preferred_sizes[-1]
    one_size = Fix(
        f"Set preferred_batch_size to [{largest}]. The timeout stays; a smaller batch waits out the delay.",
        (model.set_field(PREFERRED, f"[{largest}]"),),
    )
    no_delay = Fix(
        "Set max_queue_delay_microseconds to 0; batches then form only from requests that already wait.",
        (model.set_field(DELAY, 0),),
    )
    cures = {one_size: replace(batching, preferred_sizes=(largest,)), no_delay: replace(batching, delay_us=0)}
    yield Hit(
        f"{timed.setting}.default_timeout_microseconds",
        f"Requests of unlike shapes can share a batch of {model.name}, which its backend does not expect.\n"
        "If an instance takes a batch while the batcher holds back a request that has a timeout, the next batch skips "
        "the test of shapes.",
        tuple(fix for fix, cured in cures.items() if not run_on(replace(config, batching=cured))),
        counterexample=run,
    )


RULE = model_rule(ENTRY, _condition)
