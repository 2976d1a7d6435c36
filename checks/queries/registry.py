"""Every query rule."""

from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.spec.catalogue.listing import defined_in

RULES = defined_in("stallproof.checks.queries.rules", "RULE", QueryRule)
ENTRIES = tuple(rule.entry for rule in RULES)
