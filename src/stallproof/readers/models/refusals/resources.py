"""The uses of the rate limiter's resources for which Triton refuses a model."""

from collections import ChainMap
from collections.abc import Iterable

from stallproof.spec.inputs.deployment import Refusal
from stallproof.spec.triton.config import Instance, ServerConfig

# For each resource, whether it is global, and the first model to say so.
Uses = dict[str, tuple[bool, str]]


def note_uses(model: str, instances: Iterable[Instance], uses: Uses) -> None:
    for instance in instances:
        for resource in instance.resources:
            uses.setdefault(resource.name, (resource.is_global, model))


def resource_refusal(model: str, instances: Iterable[Instance], server: ServerConfig, earlier: Uses) -> Refusal | None:
    if not server.limiter_on:
        return None
    uses = ChainMap({}, earlier)
    for (name, device), count in (need for instance in dict.fromkeys(instances) for need in instance.needs.items()):
        is_global, first_user = uses.setdefault(name, (device is None, model))
        if is_global != (device is None):
            other = "" if first_user == model else f", here and in {first_user}"
            cause = f"the resource {name} is used both as global and per device{other}"
            return Refusal(f"resource {name}", cause, "Give every use of it the same value of `global`.")
        if count > (total := server.total((name, device), count)):
            where = "" if device is None else f" on device {device}"
            cause = f"an instance needs {count} of {name}{where}, and the server's flags give {total}"
            if all(limit.name != name for limit in server.limits):
                cause += " (once one resource is listed, an unlisted one has none)"
            fix = f"Start the server with `--rate-limit-resource={name}:{count}` or more, or lower the need."
            return Refusal(f"resource {name}", cause, fix)
    return None
