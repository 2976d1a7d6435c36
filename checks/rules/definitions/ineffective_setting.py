"""Settings that Triton accepts and never acts on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stallproof.checks.rules.deadlocks.placement import has_limiter_settings
from stallproof.checks.rules.definitions import limiter_deadlock, load_error, resource_deadlock
from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.queue_policies import DEFAULT_POLICY, DELAY, LEVEL_POLICIES, policies_in_force
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.checks.rules.sequence_fields import UTILIZATION, delay_field
from stallproof.checks.rules.variants import Hit, in_each_model
from stallproof.checks.rules.words import some
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Model, Variant
from stallproof.spec.results.findings import Finding, Fix, Level
from stallproof.spec.triton.config import Batching, Direct, ModelConfig, QueuePolicy
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="ineffective-setting",
    level=Level.WARNING,
    summary="A setting does nothing",
    cause="Triton accepts the setting and never acts on it: resources or a limiter priority with the limiter off, "
    "--rate-limit-resource without --rate-limit, a timeout override or DELAY with no default timeout, a batching "
    "delay with nothing to batch, a Direct strategy's delay or utilization without the other, "
    "priority settings without priority_levels, or a default queue policy that "
    "every level replaces. Some releases also let requests pass a cap or a timeout, or ignore preserve_ordering.",
    symptom="The limit, timeout or priority that the config seems to promise is not applied.",
    cure="Add the setting that it depends on, or remove it. A finding names both, and says if turning the limiter "
    "on would bring a deadlock.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        max_batch_size: 8
        dynamic_batching {
          default_queue_policy { allow_timeout_override: true }
        }
        """,
        ("allow_timeout_override: true", "allow_timeout_override: true default_timeout_microseconds: 2000000"),
    ),
)
PRESERVE_ORDERING = "dynamic_batching.preserve_ordering"


def _find(deployment: Deployment) -> Iterator[Result]:
    yield from in_each_model(RULE, deployment, _condition)
    repository = deployment.repository
    limited = [
        model
        for model in repository.models.values()
        if model.name in repository.checked and has_limiter_settings(model)
    ]
    if limited and not repository.server.limiter_on:
        yield _limiter_left_off(deployment, limited)


def _condition(model: Model, variant: Variant, deployment: Deployment) -> Iterator[Hit]:
    yield from _half_of_a_direct_delay(model, variant.config)
    batching = variant.config.batching
    if not batching:
        return
    for setting, effect, words in _never_acted_on(variant.config, batching):
        fix = Fix(words, (model.set_field(setting, None),))
        yield Hit(setting, f"{_field(setting)} does nothing in {model.name}: {effect}.", (fix,), subject=setting)
    yield from _weak_in_this_release(model, variant.config, batching, deployment)


def _half_of_a_direct_delay(model: Model, config: ModelConfig) -> Iterator[Hit]:
    """Direct holds a batch back only while too few slots are ready and the delay has not run out."""
    direct = config.sequences and config.sequences.strategy
    if isinstance(direct, Direct) and bool(direct.delay_us) != bool(direct.min_utilization):
        setting, missing = (delay_field(config), UTILIZATION) if direct.delay_us else (UTILIZATION, delay_field(config))
        fix = Fix(
            f"Remove it, or set {_field(missing)} too; a request then waits for other sequences' requests.",
            (model.set_field(setting, None),),
        )
        message = f"{_field(setting)} does nothing in {model.name}: it acts only together with {_field(missing)}."
        yield Hit(setting, message, (fix,), subject=setting)


def _field(setting: str) -> str:
    return setting.rpartition(".")[2]


def _never_acted_on(config: ModelConfig, batching: Batching) -> Iterator[tuple[str, str, str]]:
    """Each such setting, why it does nothing, and its fix, which starts with removing it."""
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
    if batching.default_policy != QueuePolicy() and all(each.setting != DEFAULT_POLICY for each in in_force):
        fix = "Remove it, or copy its fields into the levels' policies, which inherit nothing."
        yield DEFAULT_POLICY, "every priority level has a policy of its own", fix
    for _, policy, setting in in_force:
        fix = "Remove it, or set default_timeout_microseconds to the longest wait that you allow."
        if policy.allow_override and not policy.timeout_us:
            effect = "a request's own timeout counts only below the default timeout, which is 0"
            yield f"{setting}.allow_timeout_override", effect, fix
        if policy.delay_on_timeout and not policy.timeout_us:
            yield f"{setting}.timeout_action", "with no default timeout, no request ever expires", fix


def _weak_in_this_release(
    model: Model, config: ModelConfig, batching: Batching, deployment: Deployment
) -> Iterator[Hit]:
    if config.preserve_ordering and len(config.instances) > 1 and deployment.has(ReleaseTrait.ORDER_IGNORED):
        yield Hit(
            PRESERVE_ORDERING,
            f"preserve_ordering does nothing in {model.name}: this release sends answers as they are completed.\n"
            f"With {len(config.instances)} instances, a later request can overtake an earlier one.",
            (_one_instance(model, config), Fix("Have clients put the answers in order by their request ids.")),
            subject=PRESERVE_ORDERING,
        )
    for _, policy, path in policies_in_force(batching):
        fix = "Limit the load and the wait in front of the server, where the limit holds on any release."
        passed_by = "this release moves requests out of the queue ahead of the instances, where no limit applies"
        if policy.max_size and not deployment.has(ReleaseTrait.CONSUMER_GATE):
            setting = f"{path}.max_queue_size"
            yield Hit(setting, f"max_queue_size does not bound the backlog of {model.name}: {passed_by}.", fix, setting)
        if policy.timeout_us and not policy.delay_on_timeout and not deployment.has(ReleaseTrait.TIMEOUT_SWEEP):
            setting = f"{path}.default_timeout_microseconds"
            is_gated = deployment.has(ReleaseTrait.CONSUMER_GATE)
            why = "this release rejects nothing while every instance is busy" if is_gated else passed_by
            yield Hit(setting, f"{_field(setting)} does not bound the wait for {model.name}: {why}.", fix, setting)


def _one_instance(model: Model, config: ModelConfig) -> Fix:
    gpu = config.instances[0].gpu
    where = "kind: KIND_CPU" if gpu is None else f"kind: KIND_GPU gpus: [{gpu}]"
    is_plain = all(not each.resources and not each.priority for each in config.instances)
    changes = (model.set_field("instance_group", f"[{{ count: 1 {where} }}]"),) if is_plain else ()
    return Fix("Run one instance, which answers in order and serves fewer requests.", changes)


def _limiter_left_off(deployment: Deployment, limited: Sequence[Model]) -> Finding:
    names = [model.name for model in limited]
    cause = "--rate-limit-resource does not turn it on. " if deployment.repository.server.limits else ""
    if would_bring := _faults_with_limiter_on(deployment):
        outlook = f"Turning it on would bring {some(would_bring)}."
        fix = "Remove the settings. Or check with `--server-args=--rate-limit=execution_count`, and cure that first."
    else:
        outlook = "Turning it on would bring no deadlock and no refusal."
        fix = "Start the server with `--rate-limit=execution_count`; instances then wait for their resources. If it "
        fix += "has that flag, give it in --server-args. Or remove the settings."
    message = f"The rate_limiter settings of {some(names)} do nothing, since the limiter is off.\n{cause}{outlook}"
    line = limited[0].line_of("instance_group.rate_limiter")
    return RULE.finding(names, limited[0].file, line, message, fix, subject="limiter")


def _faults_with_limiter_on(deployment: Deployment) -> list[str]:
    """What is not wrong now and would be then."""
    repository = deployment.repository
    brought = [f"a {load_error.RULE.id} in {name}" for name in repository.refused_with_limiter]
    models = {name: model for name, model in repository.models.items() if name not in repository.refused_with_limiter}
    server = replace(repository.server, limiter_on=True)
    results: list[Result] = []
    for gpus in repository.gpus:
        turned_on = replace(repository, models=models, checked=frozenset(models), server=server, gpus=(gpus,))
        changed = deployment.with_repository(turned_on)
        results += (*resource_deadlock.RULE.find(changed), *limiter_deadlock.RULE.find(changed))
        if any(isinstance(result, Finding) for result in results):
            break  # one is warning enough, and a search is dear
    brought += (f"a {each.rule} ({some(each.models)})" for each in results if isinstance(each, Finding))
    brought += (f"a possible {each.rule} ({some(each.models)})" for each in results if isinstance(each, OpenQuestion))
    return brought


RULE = Rule(ENTRY, Deployment, _find)
