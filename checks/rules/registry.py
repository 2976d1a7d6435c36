"""Every rule of `definitions/`, gravest first."""

from typing import Any

from stallproof.checks.rules.rule import Facts, Rule
from stallproof.spec.catalogue.listing import defined_in
from stallproof.spec.results.findings import Level

RULES: tuple[Rule[Any], ...] = tuple(
    sorted(defined_in(f"{__package__}.definitions", "RULE", Rule), key=lambda rule: list(Level).index(rule.level))
)
ENTRIES = tuple(rule.entry for rule in RULES)


def rules_over(facts: type[Facts]) -> list[Rule[Facts]]:
    return [rule for rule in RULES if rule.facts is facts]
