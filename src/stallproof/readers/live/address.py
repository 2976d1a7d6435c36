"""A server's address and headers, as users type them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, urlsplit, urlunsplit

from stallproof.spec.errors import InputError

METRICS_PORT = 8002
_HOST_AND_PORT = re.compile(r"(?:[^/@\s]+@)?(?:[\w.-]+|\[[\da-fA-F:]+\]):\d+(?:/.*)?")
_ENDPOINT = re.compile(r"/v2(?:/health/\w+|/models(?:/.+)?/stats)?/*$|/+$")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def is_url(source: str) -> bool:
    """`host:8000` is one too, unless a file has that name."""
    return "://" in source or (bool(_HOST_AND_PORT.fullmatch(source)) and not Path(source).exists())


@dataclass(frozen=True, repr=False)
class Address:
    parts: SplitResult

    @classmethod
    def of(cls, typed: str) -> "Address":
        try:
            parts = urlsplit(typed.strip() if "://" in typed else f"http://{typed.strip()}")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:  # it is not quoted, since it may hold a password
            raise InputError("the address must be an HTTP URL, such as http://localhost:8000")
        return cls(parts._replace(fragment=""))

    @classmethod
    def of_server(cls, typed: str) -> "Address":
        """Keeps the path under which a gateway serves Triton, and drops an endpoint that was pasted with it."""
        parts = cls.of(typed).parts
        return cls(parts._replace(path=_ENDPOINT.sub("", parts.path)))

    def metrics(self, typed: str | None) -> "Address":
        if typed is None:
            netloc = re.sub(r":\d*$", "", self.parts.netloc) + f":{METRICS_PORT}"
            return Address(self.parts._replace(netloc=netloc, path="/metrics", query=""))
        parts = Address.of(typed).parts
        return Address(parts if parts.path.strip("/") else parts._replace(path="/metrics"))

    def below(self, path: str) -> "Address":
        return Address(self.parts._replace(path=self.parts.path + path))

    @property
    def with_secrets(self) -> str:
        return urlunsplit(self.parts)

    def __str__(self) -> str:
        """Without the user, the password and the query, any of which may be a secret."""
        return urlunsplit(self.parts._replace(netloc=self.parts.netloc.rpartition("@")[2], query=""))


def parse_headers(given: Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    """From `Name: value` lines, or a mapping. No message quotes a value."""
    if isinstance(given, Mapping):
        given = [f"{name}: {value}" for name, value in given.items()]
    headers = {}
    for line in [given] if isinstance(given, str) else given:
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or not _HEADER_NAME.fullmatch(name) or not (value.isascii() and value.isprintable()):
            raise InputError('write each --header as "Name: value", in ASCII and on one line')
        headers[name] = value
    return headers
