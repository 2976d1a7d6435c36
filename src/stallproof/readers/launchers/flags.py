"""Makes the flags of a launch fit to check: an unknown is never guessed, and a secret is never shown."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stallproof.readers.launchers.words import readable, starts_unknown, unknowns_in
from stallproof.readers.server_args import ServerArgs, parse_server_args
from stallproof.spec.errors import InputError

_PLENTY = "1000000"
_SECRET = re.compile(r"(?i)((?:password|secret|token|key)[\w-]*=|://[^/:@\s]*:)[^,@\s]+")
_TAKES_NO_VALUE = ("--disable-auto-complete-config",)
# With an unknown value, these are left out. The rest take any text.
_NEEDS_A_VALUE = re.compile(r"--(rate-limit|model-config-name|model-load-thread-count|backend-config)")


@dataclass(frozen=True)
class LaunchFlags:
    parsed: ServerArgs
    shown: tuple[str, ...]
    may_turn_on_limiter: tuple[str, ...] = ()  # the unknowns that can stand for --rate-limit
    open_resources: tuple[str, ...] = ()  # those in --rate-limit-resource
    is_open: bool = False  # whether an unknown can be or change the flag that picks the configs
    refused: str = ""  # why Triton would not start with these flags


def flags_of(words: Sequence[str]) -> LaunchFlags:
    kept: list[str] = []
    limiter: list[str] = []
    resources: list[str] = []
    for flag in _joined(words):
        name, _, value = flag.partition("=")
        if not (unknown := unknowns_in(flag)):
            kept.append(flag)
        elif starts_unknown(flag.lstrip("-")) or name == "--rate-limit":
            limiter += unknown
        elif name == "--rate-limit-resource":
            resources += unknown
            resource = value.partition(":")[0]
            # No hang is then laid to a count that may be ample.
            kept += [] if unknowns_in(resource) else [f"{name}={resource}:{_PLENTY}"]
        elif name == "--load-model":
            kept.append(f"{name}=*")
        elif not _NEEDS_A_VALUE.match(name):
            kept.append(readable(flag))
    shown = tuple(_SECRET.sub(r"\1***", readable(word)) for word in words)
    is_open = bool(limiter) or any(unknowns_in(flag) for flag in _joined(words) if flag.startswith("--model-conf"))
    try:
        return LaunchFlags(parse_server_args(kept), shown, tuple(limiter), tuple(resources), is_open)
    except InputError as error:
        return LaunchFlags(parse_server_args(()), shown, refused=error.cause)


def _joined(words: Sequence[str]) -> Iterator[str]:
    """`--flag value` as `--flag=value`."""
    waiting = ""
    for word in words:
        if waiting and not word.startswith("--"):
            word, waiting = f"{waiting}={word}", ""
        yield from [waiting] if waiting else []
        waiting = word if word.startswith("--") and "=" not in word and word not in _TAKES_NO_VALUE else ""
        yield from [] if waiting else [word]
    yield from [waiting] if waiting else []
