"""Every rule and property: the one source of `stallproof explain` and of the pages under docs/rules."""

from collections.abc import Mapping

from stallproof.checks.queries.registry import ENTRIES as QUERY_RULE_ENTRIES
from stallproof.checks.rules.registry import ENTRIES as RULE_ENTRIES
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties import ENTRIES as PROPERTY_ENTRIES

FAMILIES: Mapping[str, tuple[Entry, ...]] = {
    "Rules for model repositories": RULE_ENTRIES,
    "Rules for queries": QUERY_RULE_ENTRIES,
    "Properties of the scheduler": PROPERTY_ENTRIES,
}
ENTRIES: Mapping[str, Entry] = {entry.id: entry for family in FAMILIES.values() for entry in family}
