"""Mends the slips of typing for which Triton cannot parse a `config.pbtxt`."""

from stallproof.readers.editing.config import CannotEdit
from stallproof.readers.pbtxt.parse import parse_config
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.spec.triton.releases import Release

# The parser stops at the first slip, so the text is parsed again for each. This bounds that work, in characters.
MOST_PARSED = 2_000_000


def without_slips(text: str, file: str, release: Release) -> str:
    """All or none: a config that parses in the end shows that each slip was read as it was meant."""
    text = text.removeprefix("\ufeff")
    newline = "\r\n" if "\r\n" in text else "\n"
    for _ in range(1 + MOST_PARSED // (len(text) + 1_000)):
        try:
            parse_config(text, file, release, placeholders=True)
            return text
        except Refused as refused:
            if not refused.mend:
                break
            for start, end, new in sorted(refused.mend, reverse=True):
                new = new.removeprefix("\n") if text.endswith("\n", 0, start) else new
                text = text[:start] + new.replace("\n", newline) + text[end:]
    raise CannotEdit
