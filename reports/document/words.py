"""Small pieces of wording that every format shares."""

import math
import re
from collections.abc import Iterable, Sequence

from stallproof.spec.triton.behaviour import ALL_PATCHES

UPSTREAM = "https://github.com/triton-inference-server"
_UPSTREAM_CHANGE = re.compile(r"(?<![\w/-])((?:core|server|python_backend)#[0-9]{1,6})\b")


def visible(text: str) -> str:
    """Spells out what a terminal or parser would act on: escapes, line ends, direction marks, lone surrogates."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def visible_code(line: str) -> str:
    """Keeps tabs, which belong to what is pasted."""
    return "\t".join(map(visible, line.split("\t")))


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def with_names_spelt(text: str, names: Iterable[str]) -> str:
    """Keeps a line end inside a name from passing for one of the message's own."""
    for name in names:
        if "\n" in name:
            text = text.replace(name, visible(name))
    return text


def one_line(text: str) -> str:
    return " ".join(text.split())


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int | None = None, joint: str = "and") -> str:
    """Gives "a, b and c", or past `most`, "a, b and 7 more"."""
    if most is not None and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return f" {joint} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def place(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "+Inf" if value > 0 else "-Inf"
    return f"{value:.2f}".rstrip("0").rstrip(".") if abs(value) >= 100 else f"{value:.5g}"


def rounded(value: float) -> str:
    """An estimate, to about three digits."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def moment(ms: float | None) -> str:
    """Leaves out the microseconds by which the simulator settles ties."""
    return figure(ms and round(ms, 2))


def sentence(text: str) -> str:
    text = text.rstrip()
    return text if not text or text.endswith((".", "!", "?", ":")) else f"{text}."


def behaviour_name(patches: Sequence[str]) -> str:
    if set(patches) == set(ALL_PATCHES.patch_names):
        return "all patches"
    return " + ".join(patches) or "as released"


def code_spans(text: str) -> list[tuple[str, bool]]:
    """Splits a message into its parts, each with whether it stood between backticks."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", text)
    return [(part, index % 2 == 1) for index, part in enumerate(parts) if part]


def upstream_links(text: str) -> list[tuple[str, str]]:
    """Splits a message into its parts, each with a URL if it names an upstream thread, as core#509 does."""

    def url(reference: str) -> str:
        repository, _, number = reference.partition("#")
        return f"{UPSTREAM}/{repository}/{'issues' if repository == 'server' else 'pull'}/{number}"

    return [(part, url(part) if index % 2 else "") for index, part in enumerate(_UPSTREAM_CHANGE.split(text)) if part]


def titled(command: str, subject: str) -> str:
    return f"stallproof {command}: {subject}" if subject else f"stallproof {command}"
