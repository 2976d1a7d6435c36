"""Applies the rules to one query."""

from dataclasses import replace

from stallproof.checks.queries.expand.prepared import PreparedQuery, QueryUse, WaitExpression
from stallproof.checks.queries.findings.wording import finding_for
from stallproof.checks.queries.promql.syntax import Expr, UnsupportedError
from stallproof.checks.queries.registry import RULES
from stallproof.checks.queries.trials.measured import Misreading, measure
from stallproof.spec.results.findings import Finding

Misreadings = dict[str, Misreading]  # by rule id


def misreadings_of(expr: Expr, use: QueryUse) -> Misreadings | None:
    """What the trials show. None for an expression that measures something other than the wait."""
    wait = measure(expr, use)
    if wait is None:
        return None
    conditions = {rule.entry.id: rule.in_trials[wait.measures] for rule in RULES if wait.measures in rule.in_trials}
    return {rule: misreading for rule, condition in conditions.items() if (misreading := condition(wait))}


def text_findings(prepared: PreparedQuery) -> list[Finding]:
    prepared.as_written()  # a query that does not parse is undecided, whatever the rules look at
    return [finding for rule in RULES for finding in rule.in_text(prepared)]


class QueryChecker:
    """Lasts for one run, in which it tries an expression once however many queries and cures repeat it."""

    def __init__(self) -> None:
        self._tried: dict[tuple[Expr, QueryUse], Misreadings | None] = {}

    def wait_findings(self, prepared: PreparedQuery) -> list[Finding] | None:
        """None for a query in which nothing stands for the wait."""
        judged = [(wait, found) for wait in prepared.waits() if (found := self._misreadings(wait)) is not None]
        if not judged:
            return None
        return [
            finding_for(rule, prepared, wait, misreading, self._first_that_passes(misreading.cures, wait.use))
            for wait, found in judged
            for rule, misreading in found.items()
        ]

    def _misreadings(self, wait: WaitExpression) -> Misreadings | None:
        found = {rule.entry.id: misreading for rule in RULES if (misreading := rule.before_trials(wait))}
        return found or self._in_trials(wait.expr, wait.use)

    def _in_trials(self, expr: Expr, use: QueryUse) -> Misreadings | None:
        if (expr, use) not in self._tried:
            self._tried[expr, use] = misreadings_of(expr, use)
        return self._tried[expr, use]

    def _first_that_passes(self, cures: tuple[Expr, ...], use: QueryUse) -> Expr | None:
        use = replace(use, ensembles=use.ensembles or ())  # a cure need not allow for an ensemble that is only supposed
        for cure in cures:
            try:
                if not self._in_trials(cure, use):
                    return cure
            except UnsupportedError:
                continue
        return None
