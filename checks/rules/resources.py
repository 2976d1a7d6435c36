"""The uses of the rate limiter's resources for which Triton refuses a model."""

from collections.abc import Iterable, Iterator, Mapping

from stallproof.spec.config import Instance, ServerConfig
from stallproof.spec.deployment import Refusal


def resource_refusals(models: Mapping[str, Iterable[Instance]], server: ServerConfig) -> Iterator[tuple[str, Refusal]]:
    """Each refused model with one reason. Of two models that disagree on `global`, the later one is refused."""
    if not server.limiter_on:
        return
    first_use: dict[str, tuple[bool, str]] = {}
    for model, instances in models.items():
        needs = (need for instance in dict.fromkeys(instances) for need in instance.needs.items())
        for (name, device), count in needs:
            is_global, first_user = first_use.setdefault(name, (device is None, model))
            total = server.total((name, device), count)
            if is_global != (device is None):
                other = "" if first_user == model else f", here and in {first_user}"
                cause = f"the resource {name} is used both as global and per device{other}"
                fix = "Give every use of it the same value of `global`."
            elif count > total:
                where = "" if device is None else f" on device {device}"
                cause = f"an instance needs {count} of {name}{where}, and the server's flags give {total}"
                if all(limit.name != name for limit in server.limits):
                    cause += " (once one resource is listed, an unlisted one has none)"
                fix = f"Start the server with --rate-limit-resource={name}:{count} or more, or lower the need."
            else:
                continue
            yield model, Refusal(f"resource {name}", cause, fix)
            break
