"""The scheduler's properties, one to a file. Each file defines `PROPERTY`, and is found by listing this folder."""

from stallproof.spec.catalogue.listing import defined_in
from stallproof.spec.properties._definition import EndlessWait, Property, Trait, broken_at_rest, broken_invariants
from stallproof.spec.situations import Situation

__all__ = [
    "ENTRIES",
    "PROPERTIES",
    "EndlessWait",
    "Property",
    "Situation",
    "Trait",
    "broken_at_rest",
    "broken_invariants",
    "judged_with",
]

# Reports show the known faults first, and the trade-offs last.
_FOUND = sorted(
    defined_in(__name__, "PROPERTY", Property),
    key=lambda each: (Trait.ENDLESS_TRAFFIC in each.needs, not each.cured_by),
)
PROPERTIES = {each.id: each for each in _FOUND}
ENTRIES = tuple(each.entry for each in _FOUND)


def judged_with(traits: Trait) -> tuple[Property, ...]:
    return tuple(each for each in PROPERTIES.values() if each.needs in traits)


def __getattr__(name: str) -> Property:
    """Each property can be imported from here by its id in capitals: `DEADLOCK_FREEDOM`."""
    if name.isupper() and (found := PROPERTIES.get(name.lower().replace("_", "-"))):
        return found
    raise AttributeError(f"{__name__} has no {name}")
