"""Tells a report or a counterexample that we wrote from a file of the user's. Ours quote queries and server flags."""

import re

OPENING_BYTES = 4096

_OPENINGS = (
    rb'\{\s+"format_version": [0-9]+,',  # Terraform's plans open alike, with a version in quotes
    rb'\s*\{\s*"\$schema": *"[^"]*sarif',
    rb'<\?xml[^>]*>\s*<testsuites name="stallproof',
    rb"<!doctype html>.*<title>stallproof",
    rb"## stallproof \w+[^\n]*\n\n\*\*",
    rb"Assumed: ",
    rb"::\w+ [^\n]*title=stallproof",
    rb"# Run with: promtool",
)
_ANY_OPENING = re.compile(b"|".join(_OPENINGS), re.DOTALL)


def is_own_output(data: bytes) -> bool:
    return bool(_ANY_OPENING.match(data, 0, OPENING_BYTES))
