"""What a real server can show of a scenario, and what to tell the user where it cannot."""

from dataclasses import replace
from functools import cache

from stallproof.checks.replay.repository import every_instance
from stallproof.spec.errors import InputError, LimitError
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.triton.config import Instance, Pool, Resource, ResourceLimit, System

MAX_PROCESSES = 128
MAX_CONNECTIONS = 1_000
MAX_STEPS = 128
MAX_BATCH = 65_536
USE_SIMULATE = "`stallproof simulate` runs this file"


def check_showable(scenario: Scenario, *, patched_server: bool) -> None:
    if scenario.behaviour.patches and not patched_server:
        raise InputError(
            f"the scenario needs a server with {', '.join(scenario.behaviour.patch_names)}, and no known release of "
            "Triton has any such patch. Add --patch none to replay it as released, or name your own build with "
            "--tritonserver PATH --patched-server"
        )
    if bound := next((request for request in scenario.requests if request.instance is not None), None):
        raise InputError(
            f"request {bound.id} is a payload bound to one instance. Only Triton's own sequence batcher makes those, "
            f"and no client can send one. {USE_SIMULATE}"
        )
    for name, model in scenario.system.models.items():
        if model.device_blocking:
            raise InputError(
                f"{name} has a device-blocking backend, whose instances share a thread on each GPU. The stand-ins "
                f"are Python models, which never do. {USE_SIMULATE}"
            )
        if model.preserve_ordering or model.decoupled:
            raise InputError(f"{name} is in answers_in_order, which no stand-in model does. {USE_SIMULATE}")
    largest_batch = max((request.batch for request in scenario.requests), default=0)
    for count, limit, what in (
        (len(every_instance(scenario)), MAX_PROCESSES, "instances, each of which is a process"),
        (len(scenario.requests), MAX_CONNECTIONS, "requests, each of which holds a connection"),
        (_most_steps(scenario.system), MAX_STEPS, "steps in an ensemble, nested ones included"),
        (largest_batch, MAX_BATCH, "items in a request"),
    ):
        if count > limit:
            raise LimitError(f"replay takes at most {limit:,} {what}, and this has {count:,}. {USE_SIMULATE}")


def _most_steps(system: System) -> int:
    @cache
    def steps(name: str) -> int:
        ensemble = system.models[name].ensemble
        return sum(steps(step.model) for step in ensemble.steps) if ensemble else 1

    return max(map(steps, system.models))


def moved_to_cpu(scenario: Scenario) -> Scenario:
    """Every CPU instance is on device 0, so each device's pool becomes a resource of its own, of the same size."""
    instances = every_instance(scenario)
    if all(instance.gpu is None for instance in instances):
        return scenario

    def name_of(pool: Pool) -> str:
        return f"{pool[0]} (global)" if pool[1] is None else f"{pool[0]} (device {pool[1]})"

    def moved(group: tuple[Instance, ...]) -> tuple[Instance, ...]:
        return tuple(
            Instance(tuple(Resource(name_of(pool), count) for pool, count in old.needs.items()), old.priority)
            for old in group
        )

    system, server = scenario.system, scenario.system.server
    pools = dict.fromkeys(pool for instance in instances for pool in instance.needs)
    limits = tuple(ResourceLimit(name_of(pool), server.total(pool, 0)) for pool in pools) if server.limits else ()
    models = {name: replace(model, instances=moved(model.instances)) for name, model in system.models.items()}
    return replace(
        scenario,
        system=replace(system, models=models, server=replace(server, limits=limits)),
        reloads=tuple(replace(reload, instances=moved(reload.instances)) for reload in scenario.reloads),
    )
