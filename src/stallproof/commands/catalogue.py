"""Every rule and property: the one source of `stallproof explain` and of the pages under docs/rules."""

from collections.abc import Mapping

from stallproof.checks.queries.registry import ENTRIES as QUERY_RULE_ENTRIES
from stallproof.checks.rules.live.server import LiveServer
from stallproof.checks.rules.registry import RULES
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties import ENTRIES as PROPERTY_ENTRIES

FAMILIES: Mapping[str, tuple[Entry, ...]] = {
    "Rules for model repositories": tuple(rule.entry for rule in RULES if rule.facts is not LiveServer),
    "Rules for running servers": tuple(rule.entry for rule in RULES if rule.facts is LiveServer),
    "Rules for queries": QUERY_RULE_ENTRIES,
    "Properties of the scheduler": PROPERTY_ENTRIES,
}
ENTRIES: Mapping[str, Entry] = {entry.id: entry for family in FAMILIES.values() for entry in family}
