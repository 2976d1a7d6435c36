"""Reads the flags of `tritonserver` that bear on loading and scheduling."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stallproof.spec.errors import InputError
from stallproof.spec.triton.config import ResourceLimit, ServerConfig

# Each flag that takes a value, with the shortest form that getopt can tell from Triton's other flags.
_VALUED = {
    "rate-limit": "rate-limit",
    "rate-limit-resource": "rate-limit-",
    "model-config-name": "model-conf",
    "model-repository": "model-r",
    "model-store": "model-s",
    "backend-config": "backend-c",
    "strict-model-config": "strict-m",
    "model-control-mode": "model-cont",
    "load-model": "load",
    "model-load-thread-count": "model-load-t",
    "model-namespacing": "model-n",
}
_NO_AUTO_COMPLETE = "disable-auto-complete-config"
_TRUE = ("true", "on", "1")


@dataclass(frozen=True)
class ServerArgs:
    server: ServerConfig
    words: tuple[str, ...]
    config_name: str | None
    auto_complete: bool
    default_max_batch_size: int  # what a backend's auto-complete gives a model that can batch
    tensorrt_blocks_device: bool
    repositories: tuple[str, ...]
    namespacing: bool  # two repositories may hold one name
    explicit_control: bool  # only `load_models` are loaded at start-up, and clients or models load the rest
    load_models: tuple[str, ...]  # "*" stands for all
    load_threads: int
    warnings: tuple[str, ...]


def parse_server_args(args: str | Sequence[str]) -> ServerArgs:
    """Takes Triton's own syntax. Other flags, and words such as `tritonserver`, are passed over."""
    words = _split(args) if isinstance(args, str) else list(args)
    given: dict[str, list[str]] = {name: [] for name in _VALUED}
    warnings = []
    auto_complete = True
    rest = iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if name := _full_name(flag):
            given[name].append(value if equals else _next_value(name, rest))
        elif flag.startswith("--dis") and _NO_AUTO_COMPLETE.startswith(flag[2:]):
            auto_complete = False
        elif re.match(r"[-\u2010-\u2015]+rate.?lim", flag, re.IGNORECASE):
            warnings.append(f"Triton has no flag {flag}: did you mean --rate-limit or --rate-limit-resource?")
    backend = dict(setting.partition("=")[::2] for setting in given["backend-config"])
    return ServerArgs(
        server=ServerConfig(_limiter_on(given["rate-limit"]), _limits(given["rate-limit-resource"])),
        words=tuple(words),
        config_name=_last(given["model-config-name"]) or None,
        auto_complete=auto_complete and _last(given["strict-model-config"]).lower() not in _TRUE,
        default_max_batch_size=_integer(backend.get("default-max-batch-size", "4"), "--backend-config"),
        tensorrt_blocks_device=backend.get("tensorrt,execution-policy") != "BLOCKING",
        repositories=tuple(dict.fromkeys([*given["model-repository"], *given["model-store"]])),
        namespacing=_last(given["model-namespacing"]).lower() in _TRUE,
        explicit_control=_last(given["model-control-mode"]).lower() == "explicit",
        load_models=tuple(given["load-model"]),
        load_threads=_integer(_last(given["model-load-thread-count"]) or "4", "--model-load-thread-count"),
        warnings=tuple(warnings),
    )


def _split(text: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"\\\r?\n", " ", text))
    except ValueError as error:
        raise InputError(f"the server's flags cannot be split into words: {str(error).lower()}") from None


def _full_name(flag: str) -> str | None:
    for name, shortest in _VALUED.items():
        if flag.startswith(f"--{shortest}") and name.startswith(flag[2:]):
            return name
    return None


def _next_value(name: str, rest: Iterator[str]) -> str:
    value = next(rest, None)
    if value is None:
        raise InputError(f"the server flag --{name} needs a value")
    return value


def _last(values: Sequence[str]) -> str:
    return values[-1] if values else ""


def _limiter_on(modes: Sequence[str]) -> bool:
    for mode in modes:
        if mode.lower() not in ("execution_count", "off"):
            raise InputError(f"Triton refuses --rate-limit={mode}: write execution_count or off")
    return _last(modes).lower() == "execution_count"


def _limits(values: Sequence[str]) -> tuple[ResourceLimit, ...]:
    """Where a resource is listed twice for one device, Triton keeps the smaller count."""
    counts: dict[tuple[str, int | None], int] = {}
    for value in values:
        flag = f"--rate-limit-resource={value}"
        name, *numbers = value.split(":")
        if len(numbers) not in (1, 2):
            raise InputError(f"Triton refuses {flag}: write NAME:COUNT or NAME:COUNT:DEVICE")
        count = _integer(numbers[0], flag)
        if count < 0:
            raise InputError(f"{flag} has a negative count: write 0 or more")
        device = _integer(numbers[1], flag) if numbers[1:] else -1
        key = (name, None if device == -1 else device)
        counts[key] = min(count, counts.get(key, count))
    return tuple(ResourceLimit(name, count, device) for (name, device), count in counts.items())


def _integer(text: str, flag: str) -> int:
    """As C++ reads it: whatever follows the digits is dropped."""
    match = re.match(r"\s*[-+]?[0-9]{1,20}", text)
    if not match or abs(int(match[0])) >= 2**31:
        raise InputError(f"Triton refuses {flag}: {text!r} is not a 32-bit whole number")
    return int(match[0])
