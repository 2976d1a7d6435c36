"""Finds the entry that the user means."""

import difflib

from stallproof.commands.catalogue import ENTRIES
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.errors import InputError


def entry_named(name: str) -> Entry:
    spelt = name.strip().lower().replace("_", "-")
    if spelt in ENTRIES:
        return ENTRIES[spelt]
    alike = [known for known in ENTRIES if spelt and spelt in known] or difflib.get_close_matches(spelt, ENTRIES)
    guess = f"did you mean {' or '.join(alike[:3])}? " if alike else ""
    raise InputError(f"no rule or property is named {name!r}: {guess}`stallproof explain` lists them all")
